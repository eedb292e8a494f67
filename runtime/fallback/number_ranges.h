#pragma once

#include "ir/values/scalar.h"

/// Which numbers an operator takes as a bound, a fill or a coefficient. Arithmetic takes all, and wraps or rounds them.
namespace relight {

/// Throws if `number` lies outside the range of `dtype`. As in PyTorch, a fraction may be cut off, Bool takes any
/// number, and Byte takes the integers from -255 on, which wrap.
void check_range(const Scalar& number, DType dtype);

/// The same, for a number that is to fill `count` elements. A single element of half precision may overflow to
/// infinity.
void check_fill(const Scalar& number, DType dtype, Size count);

inline bool is_half_precision(DType dtype) { return dtype == DType::Half || dtype == DType::BFloat16; }

/// The largest finite value of a floating type.
double largest_finite(DType dtype);

}  // namespace relight
