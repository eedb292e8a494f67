#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "ir/sizes/extents.h"
#include "runtime/ops/elements.h"
#include "runtime/ops/indexing/indexing.h"

namespace relight {
namespace {

// The primitive.

bool has_large_prime_factor(int64_t number) {
  for (int64_t factor = 2; factor < 64; ++factor) {
    while (number % factor == 0) number /= factor;
  }
  return number > 1;
}

/// The forward transform of signals of one length, without scaling.
///
/// Eigen's time grows with the length's largest prime factor. If that is large, Bluestein's algorithm restates the
/// transform as a convolution with a chirp, which may be padded to a power of two.
class Transform {
 public:
  explicit Transform(int64_t length) : input_(length) {
    if (!has_large_prime_factor(length)) return;
    input_.resize(std::bit_ceil(2 * input_.size()));
    for (int64_t i = 0, square = 0; i < length; square = (square + (2 * i++) + 1) % (2 * length)) {
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * static_cast<double>(square) / static_cast<double>(length)));
      input_[i] = input_[(input_.size() - i) % input_.size()] = std::conj(chirp_[i]);
    }
    fft_.fwd(filter_, input_);
  }

  void apply(std::span<Complex> signal) {
    if (signal.size() == 1) return;
    if (chirp_.empty()) {
      std::ranges::copy(signal, input_.begin());
      fft_.fwd(signal.data(), input_.data(), std::ssize(signal));
      return;
    }
    std::ranges::fill(input_, 0);
    std::ranges::transform(signal, chirp_, input_.begin(), std::multiplies());
    fft_.fwd(spectrum_, input_);
    std::ranges::transform(spectrum_, filter_, spectrum_.begin(), std::multiplies());
    fft_.inv(input_, spectrum_);
    std::ranges::transform(chirp_, input_, signal.begin(), std::multiplies());
  }

 private:
  Eigen::FFT<double> fft_;
  std::vector<Complex> input_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
  std::vector<Complex> spectrum_;
};

Tensor fft_shape(const Tensor& self) {
  check(self.size(-1) > 0, "Invalid number of data points (0) specified");
  check(self.dtype() != DType::Half && self.dtype() != DType::BFloat16, "Unsupported dtype {}", self.dtype());
  return Tensor::meta(promote_types(self.dtype(), DType::ComplexFloat), self.sizes());
}

Tensor fft_kernel(const Tensor& self, bool inverse, double scale) {
  const DType dtype = fft_shape(self).dtype();
  if (self.numel() == 0) return Tensor::empty(dtype, self.sizes());
  const Elements<Complex> elements(self);
  const int64_t length = self.size(-1);
  Transform transform(length);
  for (int64_t start = 0; start < self.numel(); start += length) {
    const std::span signal = elements.subspan(start, length);
    transform.apply(signal);
    if (inverse) std::ranges::reverse(signal.subspan(1));  // The inverse differs only in the sign of the frequency.
    for (Complex& element : signal) element *= scale;
  }
  return cast(elements.tensor(), dtype);
}

// The transforms of `torch.fft`.

/// Which side of a transform is real. The other then holds only the frequencies that are not negative.
enum class RealSide : uint8_t { Neither, Input, Output };
using Norm = std::optional<std::string>;
using OptionalDims = std::optional<Dims>;
using OptionalInt = std::optional<int64_t>;

Scalar scale_for(const Norm& norm, bool inverse, Size length) {
  const std::string mode = norm.value_or("backward");
  check(mode == "ortho" || mode == "backward" || mode == "forward", "Invalid normalization mode: \"{}\"", mode);
  if (mode != "ortho" && inverse != (mode == "backward")) return 1.0;
  const Scalar::Function reciprocal = [](std::span<const Scalar> given) -> Scalar {
    return 1 / (given[1].to_bool() ? std::sqrt(given[0].to_double()) : given[0].to_double());
  };
  return Scalar::computed(reciprocal, {length, mode == "ortho"});
}

/// Cut or padded with zeros in its last dimension.
Tensor resized(const Tensor& self, Size length) {
  return length <= self.size(-1) ? narrow(self, -1, 0, length) : constant_pad(self, {0, length - self.size(-1)}, 0);
}

Tensor real_part(const Tensor& self) { return cast(self, real_type(self.dtype())); }

Tensor transform_last(const Tensor& self, Size length, RealSide side, bool inverse, const Norm& norm) {
  check(length > 0, "a transform cannot have {} points", length);
  const Size half = (length / 2) + 1;
  Tensor input = self;
  if (side == RealSide::Output) {
    // In the real part of the result, a negative frequency contributes as much as the positive one that it mirrors.
    const Tensor frequencies = iota(half);
    input = resized(self, half) * where((frequencies == 0) | (frequencies * 2 == length), 1, 2);
  }
  const Tensor result = call<"relight::fft">(resized(input, length), inverse, scale_for(norm, inverse, length));
  if (side == RealSide::Input) return packed(narrow(result, -1, 0, half));
  return side == RealSide::Output ? real_part(result) : result;
}

/// The order of dimensions in which PyTorch lays out a transform of `self`: those of the batch and then the transformed
/// ones, each by falling strides, and last one with a real side. An input that must be padded counts as contiguous.
Dims result_order(const Tensor& self, const Dims& lengths, const Dims& dims, RealSide side) {
  Dims strides = self.strides();
  for (size_t i = 0; i < dims.size(); ++i) {
    const bool is_half = side == RealSide::Output && i + 1 == dims.size();
    if ((is_half ? (lengths[i] / 2) + 1 : lengths[i]) > self.size(dims[i]))
      strides = Geometry::contiguous(self.sizes()).strides;
  }

  const int64_t last = wrap_dim(dims.back(), self.dim());
  const Dims transformed = wrap_dims(dims, self.dim());
  const auto rank = [&](int64_t dim) {
    const bool is_real = side != RealSide::Neither && dim == last;
    return std::tuple(is_real, std::ranges::count(transformed, dim), -strides[dim], dim);
  };
  Dims order = identity_order(self.dim());
  std::ranges::sort(order, {}, rank);
  return order;
}

/// `lengths` may hold -1 for the default. Only the last of `dims` has a real side.
Tensor transform(Tensor self, const Dims& lengths, const Dims& dims, RealSide side, bool inverse, const Norm& norm) {
  check(lengths.size() == dims.size(), "the sizes {} and the dimensions {} must be equally many", lengths, dims);
  check(wrap_dims(dims, self.dim()).size() == dims.size(), "a tensor of no dimensions cannot be transformed");
  check(side != RealSide::Input || !is_complex(self.dtype()), "it needs a real input, but got {}", self.dtype());
  check(side == RealSide::Neither || !dims.empty(), "it must transform at least one dimension");
  if (dims.empty()) return clone(cast(self, promote_types(self.dtype(), DType::ComplexFloat)));
  if (side == RealSide::Input && inverse && dims.size() > 1) {  // PyTorch's two steps decide the layout.
    const Tensor half = transform(self, {lengths.back()}, {dims.back()}, side, inverse, norm);
    return transform(half, {lengths.begin(), lengths.end() - 1}, {dims.begin(), dims.end() - 1}, RealSide::Neither,
                     inverse, norm);
  }
  const Dims order = result_order(self, lengths, dims, side);
  for (size_t i = 0; i < dims.size(); ++i) {
    const RealSide here = i + 1 == dims.size() ? side : RealSide::Neither;
    const Size usual = here == RealSide::Output ? 2 * (self.size(dims[i]) - 1) : self.size(dims[i]);
    const Size length = lengths[i] == -1 ? usual : lengths[i];
    self = movedim(transform_last(movedim(self, dims[i], -1), length, here, inverse, norm), -1, dims[i]);
  }
  return packed(permute(self, order)).view(Geometry::dense(self.sizes(), order));
}

/// The transform as PyTorch's kernels take it. `scaling` is 0 for none, 1 for the root of the length, and 2 for the
/// length.
Tensor kernel_transform(const Tensor& self, const Dims& dims, int64_t scaling, RealSide side, bool inverse,
                        int64_t last_length = -1) {
  constexpr std::array forward_norms{"backward", "ortho", "forward"};
  check(scaling >= 0 && scaling <= 2, "there is no normalization numbered {}", scaling);
  Dims lengths(dims.size(), -1);
  if (!lengths.empty()) lengths.back() = last_length;
  return transform(self, lengths, dims, side, inverse, forward_norms.at(inverse ? 2 - scaling : scaling));
}

void define_kernel_forms(Library& library) {
  library.composite("aten::_fft_c2c(Tensor self, SymInt[] dim, int normalization, bool forward) -> Tensor",
                    [](const Tensor& self, const Dims& dims, int64_t scaling, bool is_forward) {
                      return kernel_transform(self, dims, scaling, RealSide::Neither, !is_forward);
                    });
  library.composite("aten::_fft_r2c(Tensor self, int[] dim, int normalization, bool onesided) -> Tensor",
                    [](const Tensor& self, const Dims& dims, int64_t scaling, bool is_onesided) {
                      return kernel_transform(self, dims, scaling, is_onesided ? RealSide::Input : RealSide::Neither,
                                              false);
                    });
  library.composite("aten::_fft_c2r(Tensor self, int[] dim, int normalization, SymInt last_dim_size) -> Tensor",
                    [](const Tensor& self, const Dims& dims, int64_t scaling, int64_t length) {
                      return kernel_transform(self, dims, scaling, RealSide::Output, true, length);
                    });
}

void define_transforms(Library& library, std::string_view name, RealSide side, bool inverse) {
  library.composite(
      fmt::format("aten::fft_{}(Tensor self, SymInt? n=None, int dim=-1, str? norm=None) -> Tensor", name),
      [=](const Tensor& self, OptionalInt length, int64_t dim, const Norm& norm) {
        check(length != -1, "Invalid number of data points (-1) specified");
        return transform(self, {length.value_or(-1)}, {dim}, side, inverse, norm);
      });
  library.composite(
      {fmt::format("aten::fft_{}2(Tensor self, SymInt[1]? s=None, int[1] dim=[-2, -1], str? norm=None) -> Tensor",
                   name),
       fmt::format("aten::fft_{}n(Tensor self, SymInt[1]? s=None, int[1]? dim=None, str? norm=None) -> Tensor", name)},
      [=](const Tensor& self, const OptionalDims& lengths, const OptionalDims& given, const Norm& norm) {
        Dims trailing = identity_order(lengths ? std::ssize(*lengths) : self.dim());
        for (Size& dim : trailing) dim -= std::ssize(trailing);
        const Dims dims = given.value_or(trailing);
        return transform(self, lengths.value_or(Dims(dims.size(), -1)), dims, side, inverse, norm);
      });
}

template <bool Inverse>
Tensor shift(const Tensor& self, const OptionalDims& given) {
  const Dims dims = given.value_or(identity_order(self.dim()));
  Dims shifts;
  for (const int64_t dim : dims) shifts.push_back((self.size(dim) + (Inverse ? 1 : 0)) / 2);
  return dims.empty() ? clone(self) : call<"aten::roll">(self, shifts, dims);
}

template <bool IsOnesided>
Tensor frequencies(int64_t length, double spacing, std::optional<DType> dtype) {
  const Tensor steps = iota(IsOnesided ? (length / 2) + 1 : length);
  const Tensor cycles = IsOnesided ? steps : where(steps * 2 < length, steps, steps - length);
  return cast(cast(cycles, DType::Double) / (static_cast<double>(length) * spacing), dtype.value_or(DType::Float));
}

// The short-time transform.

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
  const RealSide side = onesided.value_or(is_real) ? RealSide::Input : RealSide::Neither;
  const Tensor spectra =
      transpose(transform(frames, {n_fft}, {-1}, side, false, normalized ? "ortho" : "backward"), -1, -2);
  return return_complex.value_or(!is_real) ? spectra : call<"aten::view_as_real">(spectra);
}

/// Sums `[..., frames, length]` into a signal, with the frames `hop` apart.
Tensor overlap_add(const Tensor& frames, int64_t hop) {
  const Tensor positions = (unsqueeze(iota(frames.size(-2)), 1) * hop) + iota(frames.size(-1));
  const Tensor by_position = movedim(movedim(frames, -1, 0), -1, 0);
  Dims sizes = select(by_position, 1, 0).sizes();
  sizes[0] = frames.size(-1) + bounded_product(hop, frames.size(-2) - 1);
  return movedim(scatter(full(sizes, 0, frames.dtype()), {positions}, by_position, Combine::Add), 0, -1);
}

Tensor istft(const Tensor& self, int64_t n_fft, OptionalInt hop, OptionalInt window_length, const Tensor& given_window,
             bool center, bool normalized, Flag onesided, OptionalInt length, bool return_complex) {
  check(is_complex(self.dtype()) && (self.dim() == 2 || self.dim() == 3) && self.numel() > 0,
        "expected a complex tensor of 2 or 3 dimensions that is not empty, but got {}", self);
  const Framing framing(n_fft, hop, window_length);
  const bool is_onesided = onesided.value_or(self.size(-2) != n_fft);
  check(self.size(-2) == (is_onesided ? (n_fft / 2) + 1 : n_fft), "{} frequencies do not fit n_fft={}", self.size(-2),
        n_fft);
  check(!is_onesided || !return_complex, "a onesided input cannot give a complex signal");

  const Tensor window = framing.window(given_window, self.dtype());
  const RealSide side = return_complex ? RealSide::Neither : RealSide::Output;
  const Tensor frames = transform_last(transpose(self, -1, -2), n_fft, side, true, normalized ? "ortho" : "backward");
  const int64_t start = center ? n_fft / 2 : 0;
  const OptionalInt end =
      length ? OptionalInt(start + bounded(*length)) : (start > 0 ? OptionalInt(-start) : std::nullopt);
  const Tensor signal = slice(overlap_add(frames * window, framing.hop), -1, start, end);
  const Tensor envelope =
      slice(overlap_add(expand(window * window, {self.size(-1), n_fft}), framing.hop), 0, start, end);
  check(!item(call<"aten::any">(call<"aten::abs">(envelope) < 1e-11)).to_bool(),
        "window overlap add min is zero: the windows leave samples uncovered");
  return packed(resized(signal / envelope, length.value_or(signal.size(-1))));
}

const Family family("fourier", [](Library& library) {
  library.opaque("relight::fft(Tensor self, bool inverse, float scale) -> Tensor", fft_shape, fft_kernel);
  define_kernel_forms(library);
  define_transforms(library, "fft", RealSide::Neither, false);
  define_transforms(library, "ifft", RealSide::Neither, true);
  define_transforms(library, "rfft", RealSide::Input, false);
  define_transforms(library, "ihfft", RealSide::Input, true);
  define_transforms(library, "hfft", RealSide::Output, false);
  define_transforms(library, "irfft", RealSide::Output, true);
  library.composite("aten::fft_fftshift(Tensor self, int[1]? dim=None) -> Tensor", shift<false>);
  library.composite("aten::fft_ifftshift(Tensor self, int[1]? dim=None) -> Tensor", shift<true>);
  library.composite(
      "aten::fft_fftfreq(int n, float d=1., *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? "
      "pin_memory=None) -> Tensor",
      frequencies<false>);
  library.composite(
      "aten::fft_rfftfreq(int n, float d=1., *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None) -> Tensor",
      frequencies<true>);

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
