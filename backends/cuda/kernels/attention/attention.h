#pragma once

#include "backends/codegen/loop_form.h"
#include "backends/cuda/kernels/attention/tiling.h"
#include "backends/cuda/kernels/launch.h"
#include "runtime/ops/nn/fused_attention.h"

namespace relight::cuda {

/// Gives any form of attention under capture as `relight::fused_attention`, or nothing if it is that already. Doubles,
/// and queries that do not fit in registers, become two products and a softmax.
std::optional<IValue> lower_attention(const Operator& op, Args args);

/// Whether an operand of `fused` with this geometry is better copied to have dense rows first.
bool repays_dense_rows(const FusedAttentionNode& fused, size_t input, const Geometry& geometry);

/// `relight::fused_attention` as a kernel that keeps no scores in memory. If the queries are too few to fill the GPU,
/// blocks take parts of the keys, and a second kernel merges their results. The operands may have any strides.
Launches launch_attention(const LoopForm& form, AttentionHardware hardware);

}  // namespace relight::cuda
