#pragma once

#include "ir/expr/expr.h"
#include "ir/values/ivalue.h"

namespace relight {

/// The one element of a tensor that has data. A variable number stays variable.
Scalar only_element(const Tensor& tensor);

/// What `evaluate` gives if each tensor among `inputs` has one element, but without pinning variable numbers.
/// Traced models compute their sizes in this way.
Scalar evaluate_number(Expr result, Args inputs);

}  // namespace relight
