#pragma once

#include "runtime/ops/nested/ragged.h"
#include "runtime/ops/nn/attention.h"

namespace relight {

/// `relight::ragged_attention`: attention within each of several sequences. The operands are `[heads, rows, features]`,
/// and sequence `i` has the rows from `offsets[i]` to `offsets[i + 1]`. A query without keys gives zeros.
template <class Operand>
struct RaggedAttentionView {
  static std::optional<RaggedAttentionView> of(CallReader<Operand> call) {
    if (call.primitive() != Primitive::RaggedAttention) return std::nullopt;
    return RaggedAttentionView{call.operand(),
                               call.operand(),
                               call.operand(),
                               call.operand(),
                               call.operand(),
                               call.constant().to_size(),
                               call.constant().to_size(),
                               unbox<double>(call.constant())};
  }

  /// The attention that it would be if all rows were one sequence.
  AttentionView<Operand> whole() const { return {.query = query, .key = key, .value = value, .scale = scale}; }

  Operand query;
  Operand key;
  Operand value;
  Operand query_offsets;
  Operand key_offsets;
  Size longest_query;  ///< No sequence may have more queries, and likewise for the keys.
  Size longest_key;
  double scale;
};

using RaggedAttentionNode = RaggedAttentionView<Value*>;

namespace nested {

/// Attention between the components of nested tensors of `[count, heads, ragged, features]`, which have one form.
/// `value` are values for the bounds of `key`. Returns values for those of `query`.
Tensor attend(const Ragged& query, const Ragged& key, const Tensor& value, double scale);

}  // namespace nested
}  // namespace relight
