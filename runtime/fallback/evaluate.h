#pragma once

#include "ir/expr/expr.h"
#include "ir/values/ivalue.h"

namespace relight {

/// The fallback kernel of every formula: interprets `result` for each element of `output`, a chunk at a time.
/// Input `i` of its graph is the tensor `inputs[i]`, broadcast. Throws on an integer division by zero.
void evaluate(Expr result, Args inputs, const Tensor& output);

}  // namespace relight
