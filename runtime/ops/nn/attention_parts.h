#pragma once

#include "runtime/ops/nn/attention.h"

/// Attention that is split over its keys, so that few queries still give work to many threads.
///
/// `relight::attention_parts` attends to each of some even shares of the keys, and does not normalize. Its result is
/// `[batch..., queries, parts, columns + 2]`: the weighted sum of the values, then the highest score, and then the sum
/// of the weights, which are relative to that score. Beside a query of floats, the keys and the values may have half
/// precision.
namespace relight {

/// The columns that follow a part's weighted sum.
inline constexpr int64_t part_statistics = 2;

/// The operands of a call of `relight::attention_parts`, or nothing for any other call.
std::optional<AttentionNode> attention_parts_of(CallReader<Value*> call);

/// Gives what `attend` does, by joining the results for `parts` shares of the keys.
Tensor attend_in_parts(const AttentionCall& attention, Size parts);

}  // namespace relight
