#pragma once

#include "backends/emit.h"

/// Elementary functions on scalars and vectors. In float they are inline polynomials, within a few units in the last
/// place, with the C library's results for NaN, infinities and denormals. In double they are `precise`.
namespace relight::emit {

Val exp(Val x);
/// Computes `exp` of an `x` that is at most zero. That is cheaper, and gives zero where the result would be denormal.
Val exp_of_negative(Val x);
/// The denominator of a sigmoid: cheaper, and infinite from 2.4e38 on.
Val one_plus_exp(Val x);
Val expm1(Val x);
Val log(Val x);
Val log1p(Val x);
Val tanh(Val x);
Val erf(Val x);
Val sin(Val x);
Val cos(Val x);
Val atan2(Val y, Val x);

}  // namespace relight::emit
