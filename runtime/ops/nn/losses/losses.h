#pragma once

#include "runtime/ops/functional.h"

namespace relight {

/// The `reduction` argument of the losses.
enum class LossReduction : uint8_t { None, Mean, Sum };

/// Throws if `code` is none of them.
LossReduction loss_reduction(int64_t code);

/// `losses` as they are, averaged or summed, and then as `dtype`.
Tensor reduce_losses(const Tensor& losses, int64_t reduction, DType dtype);

}  // namespace relight
