#pragma once

#include "ir/values/tensor.h"

/// The tables that fast Fourier transforms read. Under capture, one of a plain size is a constant, and one of a
/// variable size is made once for each instance of the template. A `dtype` is complex.
namespace relight {

/// A length with only the smallest prime factors, at which a convolution of two signals of `length` does not wrap
/// around.
Size convolution_period(Size length);
/// `points` if passes of butterflies suit all its prime factors, and else its `convolution_period`. It leaves no guard.
Size fourier_period(Size points);

/// Element `k` is `exp(-2 pi i k / length)`, for each `k` below `length`. If the `fourier_period` of `points` is
/// another number, what Bluestein's algorithm needs follows: the same roots for the period, the spectrum of the inverse
/// `chirp` over the period, and the first `points` elements of the forward one.
Tensor fourier_factors(Size length, Size points, DType dtype);

/// Element `[j, k]` is `exp(-2 pi i j k / (rows * columns))`, or its conjugate if `is_inverse`.
Tensor twiddle_factors(Size rows, Size columns, bool is_inverse, DType dtype);

/// A vector of `period` elements. Those at `k` and at `period - k` are `exp(-pi i k k / length)`, or its conjugate if
/// `is_inverse`, for each `k` below `length`. The others are zero.
Tensor chirp(Size length, Size period, bool is_inverse, DType dtype);

/// A Bool for each frequency in the half spectrum of `length` real samples: whether it is its own mirror image.
Tensor real_frequencies(Size length);

/// No length has more prime factors.
inline constexpr int64_t most_fourier_passes = 64;

/// How to transform `points` numbers in place, by decimation in time. The first `most_fourier_passes` elements, which
/// are Long, start with the radix of each pass: 4, or a prime. The rest say where each number must lie before the first
/// pass.
Tensor fourier_schedule(Size points);

}  // namespace relight
