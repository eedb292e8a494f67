#include "runtime/ops/linalg/fourier.h"

#include <algorithm>
#include <cmath>
#include <unsupported/Eigen/FFT>

#include "runtime/ops/elements.h"
#include "runtime/ops/linalg/fourier_tables.h"

namespace relight {
namespace {

/// The forward transform of signals of one length, without scaling.
///
/// Eigen's time grows with the length's largest prime factor. If that is large, Bluestein's algorithm restates the
/// transform as a convolution with a chirp, which may be padded.
class Transform {
 public:
  explicit Transform(int64_t length) : input_(length) {
    const int64_t period = fourier_period(length);
    if (period == length) return;
    input_.resize(period);
    const Elements<const Complex> wave(chirp(length, period, false, DType::ComplexDouble));
    chirp_.assign(wave.begin(), wave.begin() + length);
    std::ranges::transform(wave, input_.begin(), [](Complex number) { return std::conj(number); });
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

const Operator& primitive() { return operator_for(Primitive::Fourier); }

IValue fft_shape(Args args) {
  const FourierCall transform = FourierCall::of({primitive(), args}).value();
  const DType dtype = transform.input.dtype();
  const DType part = real_type(dtype);
  check(transform.length > 0, "a transform cannot have {} points", transform.length);
  check(transform.input.dim() > 0 && (part == DType::Float || part == DType::Double) &&
            is_complex(dtype) != (transform.real_side == RealSide::Input),
        "it cannot transform {}", transform.input);
  Dims sizes = transform.input.sizes();
  sizes.back() = transform.result_length();
  return Tensor::meta(transform.real_side == RealSide::Output ? part : promote_types(part, DType::ComplexFloat), sizes);
}

IValue fft_kernel(Args args) {
  const Tensor shape = fft_shape(args).to_tensor();
  if (shape.numel() == 0) return Tensor::empty(shape.dtype(), shape.sizes());
  const FourierCall call = FourierCall::of({primitive(), args}).value();
  if (!is_plain(call)) return packed(through_plain(call));

  const Elements<Complex> elements(call.input);
  const double scale = scale_of(call).to_double();
  Transform transform(call.length);
  for (int64_t start = 0; start < shape.numel(); start += call.length) {
    const std::span signal = elements.subspan(start, call.length);
    transform.apply(signal);
    // The inverse differs only in the sign of the frequency.
    if (call.is_inverse) std::ranges::reverse(signal.subspan(1));
    for (Complex& element : signal) element *= scale;
  }
  return cast(elements.tensor(), shape.dtype());
}

Tensor real_part(const Tensor& self) { return cast(self, real_type(self.dtype())); }

const Family family("fourier", [](Library& library) {
  library
      .opaque(
          "relight::fft(Tensor self, int length, int real_side, bool inverse, int divisor, Tensor? roots, Tensor? "
          "schedule) -> Tensor",
          fft_shape, fft_kernel, OperatorKind::Contraction)
      .batched(BatchForm::Leading)
      .is(Primitive::Fourier);
});

}  // namespace

Tensor fourier(const FourierCall& transform) {
  const auto& [input, length, real_side, is_inverse, divisor, roots, schedule] = transform;
  return call<"relight::fft">(input, length, static_cast<int64_t>(real_side), is_inverse, static_cast<int64_t>(divisor),
                              roots, schedule);
}

bool is_plain(const FourierCall& transform) {
  return transform.real_side == RealSide::Neither && transform.input.size(-1) == transform.length;
}

Tensor through_plain(const FourierCall& transform) {
  const auto plain = [&](const Tensor& input) {
    const Tensor numbers = cast(input, promote_types(input.dtype(), DType::ComplexFloat));
    return fourier({resized(numbers, transform.length), transform.length, RealSide::Neither, transform.is_inverse,
                    transform.divisor});
  };
  if (transform.real_side == RealSide::Neither) return plain(transform.input);
  if (transform.real_side == RealSide::Input) {
    const Tensor half = narrow(plain(transform.input), -1, 0, transform.half_length());
    return where(real_frequencies(transform.length), real_part(half), half);
  }
  // In the real part of the result, a negative frequency contributes as much as the positive one that it mirrors.
  const Tensor half = resized(transform.input, transform.half_length());
  return real_part(plain(where(real_frequencies(transform.length), real_part(half), half + half)));
}

Scalar scale_of(const FourierCall& transform) {
  if (transform.divisor == Divisor::One) return 1.0;
  const Scalar::Function reciprocal = [](std::span<const Scalar> given) -> Scalar {
    return 1 / (given[1].to_bool() ? std::sqrt(given[0].to_double()) : given[0].to_double());
  };
  return Scalar::computed(reciprocal, {transform.length, transform.divisor == Divisor::RootOfLength});
}

Tensor resized(const Tensor& self, Size length) {
  return length <= self.size(-1) ? narrow(self, -1, 0, length) : constant_pad(self, {0, length - self.size(-1)}, 0);
}

}  // namespace relight
