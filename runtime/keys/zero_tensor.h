#pragma once

#include "runtime/dispatch/operator.h"

/// The ZeroTensor key: a tensor that is known to be zero takes no memory, and a product with it no time.
///
/// As in PyTorch, such a product is zero even where the other factor is NaN or infinite, and the tensor is immutable.
namespace relight {

Tensor zero_tensor(const Dims& sizes, DType dtype);

/// The fallback of the key.
IValue call_on_plain_zeros(const Operator& op, DispatchKeySet keys, Args args);

}  // namespace relight
