#pragma once

#include "backends/cpu/kernels/context.h"
#include "backends/cpu/weight_types.h"
#include "runtime/ops/quantized/rounded_products.h"

namespace relight::cpu {

/// The product of `left` with the frozen matrix `weight`, rounded to Int8 or Int4. The workspace keeps what it makes.
///
/// In Int4 each row has a factor, which moves a part of its size to `left`. A group that holds an infinity or a NaN
/// becomes NaN.
RoundedMatmulCall with_rounded_weights(const Tensor& left, const Tensor& weight, WeightType type,
                                       const Context& context);

}  // namespace relight::cpu
