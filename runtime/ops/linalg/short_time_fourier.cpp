#include "ir/sizes/extents.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/fourier.h"

/// The short-time Fourier transform and its inverse.
namespace relight {
namespace {

using OptionalInt = std::optional<int64_t>;
using OptionalSize = std::optional<Size>;

struct Framing {
  Framing(int64_t length, OptionalInt hop, OptionalInt window_length)
      : length(length), hop(hop.value_or(length / 4)), window_length(window_length.value_or(length)) {
    check(this->hop > 0, "hop_length must be positive, but is {}", this->hop);
    check(this->window_length > 0 && this->window_length <= length,
          "win_length is {}, but must be from 1 to n_fft, which is {}", this->window_length, length);
  }

  /// `given`, or else ones, in the middle of a frame.
  Tensor window(const Tensor& given, DType dtype) const {
    const Tensor weights = given.defined() ? given : full(Dims{window_length}, 1, real_type(dtype));
    check(weights.sizes() == Dims{window_length}, "the window must have {} elements, but is {}", window_length,
          weights);
    return constant_pad(weights, {(length - window_length) / 2, (length - window_length + 1) / 2}, 0);
  }

  int64_t length;
  int64_t hop;
  int64_t window_length;
};

using Flag = std::optional<bool>;

/// Archives from before complex tensors leave out `return_complex`, and expect pairs of real numbers.
Tensor stft(Tensor signal, int64_t n_fft, OptionalInt hop, OptionalInt window_length, const Tensor& window, bool center,
            const std::string& pad_mode, bool normalized, Flag onesided, Flag return_complex, Flag align_to_window) {
  check((signal.dim() == 1 || signal.dim() == 2) && !is_integral(signal.dtype()),
        "expected a 1D or 2D tensor of floating point or complex values, but got {}", signal);
  const Framing framing(n_fft, hop, window_length);
  if (center || align_to_window == true) {
    const int64_t margin = (center ? n_fft : n_fft - framing.window_length) / 2;
    signal = select(call<"aten::pad">(unsqueeze(signal, 0), Dims{margin, margin}, pad_mode), 0, 0);
  }
  check(n_fft <= signal.size(-1), "expected 0 < n_fft <= {}, but got {}", signal.size(-1), n_fft);
  const Tensor frames = unfold(signal, -1, n_fft, framing.hop) * framing.window(window, signal.dtype());
  const bool is_real = !is_complex(frames.dtype());
  const std::string norm = normalized ? "ortho" : "backward";
  const Tensor spectra = transpose(onesided.value_or(is_real) ? call<"aten::fft_rfft">(frames, n_fft, -1, norm)
                                                              : call<"aten::fft_fft">(frames, n_fft, -1, norm),
                                   -1, -2);
  return return_complex.value_or(!is_real) ? spectra : call<"aten::view_as_real">(spectra);
}

/// Sums `[..., frames, length]` into a signal, with the frames `hop` apart.
///
/// Cut into hops, the signal's piece `t` is the sum of piece `p` of frame `t - p`, for all `p`. Once the frames lie
/// among zeros, those terms are a diagonal.
Tensor overlap_add(const Tensor& frames, int64_t hop) {
  const Size count = frames.size(-2);
  const Size length = frames.size(-1);
  const Size margin = ceil_div(length, bounded(hop)) - 1;
  const Size row = bounded_product(margin + 1, hop);
  Dims sizes(frames.sizes().begin(), frames.sizes().end() - 1);
  sizes.back() = bounded_product(count + (2 * margin), row);
  const Tensor padded = full(sizes, 0, frames.dtype());
  const auto with_last_dims = [&](const Geometry& last) {
    Geometry geometry = select(padded, -1, 0).geometry();
    geometry.sizes.insert(geometry.sizes.end(), last.sizes.begin(), last.sizes.end());
    geometry.strides.insert(geometry.strides.end(), last.strides.begin(), last.strides.end());
    geometry.offset = last.offset;
    return padded.view(geometry);
  };
  copy_(with_last_dims({{count, length}, {row, 1}, margin * row}), frames);
  const Tensor diagonals = with_last_dims({{margin + 1, count + margin, hop}, {row - hop, row, 1}, margin * hop});
  sizes.back() = (count + margin) * hop;
  return narrow(reshape(sum(diagonals, {-3}), sizes), -1, 0, length + ((count - 1) * hop));
}

/// Throws if the sum of the squared windows vanishes anywhere.
void check_coverage(const Tensor& envelope) {
  const Tensor has_gap = call<"aten::any">(call<"aten::abs">(envelope) < 1e-11);
  if (has_gap.has_data()) {
    check(!item(has_gap).to_bool(), "window overlap add min is zero: the windows leave samples uncovered");
  } else {  // A plan fails on an index that is out of range, and the interpreter then comes to the check above.
    gather(full(Dims{1}, 0, DType::Long), {cast(has_gap, DType::Long)});
  }
}

Tensor istft(const Tensor& self, int64_t n_fft, OptionalInt hop, OptionalInt window_length, const Tensor& given_window,
             bool center, bool normalized, Flag onesided, OptionalSize length, bool return_complex) {
  check(is_complex(self.dtype()) && (self.dim() == 2 || self.dim() == 3) && self.numel() > 0,
        "expected a complex tensor of 2 or 3 dimensions that is not empty, but got {}", self);
  const Framing framing(n_fft, hop, window_length);
  const bool is_onesided = onesided.value_or(self.size(-2) != n_fft);
  check(self.size(-2) == (is_onesided ? (n_fft / 2) + 1 : n_fft), "{} frequencies do not fit n_fft={}", self.size(-2),
        n_fft);
  check(!is_onesided || !return_complex, "a onesided input cannot give a complex signal");

  const Tensor window = framing.window(given_window, self.dtype());
  const RealSide side = return_complex ? RealSide::Neither : RealSide::Output;
  const Tensor frames =
      fourier({transpose(self, -1, -2), n_fft, side, true, normalized ? Divisor::RootOfLength : Divisor::Length});
  const int64_t start = center ? n_fft / 2 : 0;
  const OptionalSize end =
      length ? OptionalSize(start + bounded(*length)) : (start > 0 ? OptionalSize(-start) : std::nullopt);
  const Tensor signal = slice(overlap_add(frames * window, framing.hop), -1, start, end);
  const Tensor envelope =
      slice(overlap_add(expand(window * window, {self.size(-1), n_fft}), framing.hop), 0, start, end);
  check_coverage(envelope);
  return packed(resized(signal / envelope, length.value_or(signal.size(-1))));
}

const Family family("short_time_fourier", [](Library& library) {
  library.composite(
      "aten::stft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool "
      "normalized=False, bool? onesided=None, bool? return_complex=None, bool? align_to_window=None) -> Tensor",
      [](const Tensor& self, int64_t n_fft, OptionalInt hop, OptionalInt window_length, const Tensor& window,
         bool normalized, Flag onesided, Flag return_complex, Flag align_to_window) {
        return stft(self, n_fft, hop, window_length, window, false, "constant", normalized, onesided, return_complex,
                    align_to_window);
      });
  library.composite(
      "aten::stft.center(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool "
      "center=True, str pad_mode=\"reflect\", bool normalized=False, bool? onesided=None, bool? return_complex=None, "
      "bool? align_to_window=None) -> Tensor",
      stft);
  library.composite(
      "aten::istft(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool "
      "center=True, bool normalized=False, bool? onesided=None, int? length=None, bool return_complex=False) -> Tensor",
      istft);
});

}  // namespace
}  // namespace relight
