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

/// The result of the call, without data. Throws if the operands do not fit.
Tensor attention_shape(const Tensor& query, const Tensor& key, const Tensor& value);

// The steps of its definition.

/// What the softmax takes. The bias and the mask may be undefined.
Tensor attention_scores(const Tensor& query, const Tensor& key, const Tensor& bias, const Tensor& mask, double scale);
/// Weights for which `peak`, the highest of the scores, has 1. If it is -inf, all are zero.
Tensor relative_weights(const Tensor& scores, const Tensor& peak);
/// `weights` over `total`, or times `vacant` where that is zero.
Tensor normalized_weights(const Tensor& weights, const Tensor& total, double vacant);

}  // namespace relight
