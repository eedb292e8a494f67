#pragma once

#include "runtime/ops/call_reader.h"

namespace relight {

/// `relight::attention`: the softmax of `where(mask, 0, scale * query @ key.T) + bias`, times `value`.
/// All operands have the same batch dimensions.
template <class Operand>
struct AttentionView {
  static std::optional<AttentionView> of(CallReader<Operand> call) {
    if (call.primitive() != Primitive::Attention) return std::nullopt;
    const auto number = [&] { return unbox<double>(call.constant()); };
    return AttentionView{call.operand(), call.operand(), call.operand(), call.operand(),
                         call.operand(), number(),       number()};
  }

  Operand query;
  Operand key;
  Operand value;
  Operand bias{};  ///< It may be absent, and so may the mask.
  Operand mask{};
  double scale = 1;
  double vacant = 0;  ///< The weights of a query whose scores are all -inf, for which a plain softmax gives NaN.
};

using AttentionCall = AttentionView<Tensor>;
using AttentionNode = AttentionView<Value*>;

/// Makes the call.
Tensor attend(const AttentionCall& attention);

}  // namespace relight
