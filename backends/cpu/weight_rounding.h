#pragma once

#include "backends/cpu/weight_types.h"
#include "runtime/ops/quantized/narrow_products.h"
#include "runtime/plan/workspace.h"

namespace relight::cpu {

/// The product of `left` with the frozen matrix `weight`, rounded to Int8 or Int4. The workspace keeps what it makes.
///
/// Each 32 weights of a column share a scale. In Int4 they also share an offset, and each row has a factor, which is
/// applied to `left`. A group that holds an infinity or a NaN
/// becomes NaN.
NarrowMatmulCall with_rounded_weights(const Tensor& left, const Tensor& weight, WeightType type, Workspace& workspace);

}  // namespace relight::cpu
