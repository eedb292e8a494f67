#pragma once

#include <functional>

#include "runtime/dispatch/registry.h"

namespace relight {

/// Adds to `batch` the in-place and `out=` forms of its operators.
///
///     aten::relu(Tensor self)   gives   aten::relu_(Tensor(a!) self)   and   aten::relu.out(..., Tensor(a!) out)
///
/// A form that was defined by hand, in the batch or where `is_defined` knows it, is kept.
/// Throws an `ErrorKind::Usage` error if the batch defines an overload twice.
void derive_variants(Batch& batch, const std::function<bool(const FunctionSchema&)>& is_defined);

}  // namespace relight
