#pragma once

#include "runtime/autograd/backward.h"

namespace relight {

/// The derivative rule of every pointwise operator that has no other, from the `Expr` of its formula.
///
/// An element of the result depends on one element of the operand, so the gradient can be pushed forward through the
/// formula as if it were the operand's tangent. A branch that `select` does not take then adds nothing, not even a NaN.
/// Where `maximum` or `minimum` has a tie, two tensors share the gradient, and a constant takes all of it.
Tensor differentiate_formula(const Backward& call);

}  // namespace relight
