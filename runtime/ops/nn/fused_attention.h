#pragma once

#include "runtime/ops/nn/attention.h"

namespace relight {

/// What becomes of the score of a key that comes after its query.
enum class LaterKeys : uint8_t {
  Seen,
  Replaced,  ///< It is replaced by -inf, so it need not be computed.
  Biased,    ///< It has -inf added, so a NaN stays.
};

/// `relight::fused_attention`: what `AttentionView` describes, together with the steps around it that one kernel can
/// take too. A backend without such a kernel runs its body, which spells them out.
///
/// Operands of half precision count as floats, and the result is rounded to the query's type. The keys and the values
/// have that type, or else half precision beside a query of floats. The bias may have half precision too, or be bools
/// as `as_bias` takes them.
template <class Operand>
struct FusedAttentionView {
  static std::optional<FusedAttentionView> of(CallReader<Operand> call) {
    static const Operator& op = find_operator("relight::fused_attention");
    if (call.op() != &op) return std::nullopt;
    const auto number = [&] { return unbox<double>(call.constant()); };
    return FusedAttentionView{
        {call.operand(), call.operand(), call.operand(), call.operand(), call.operand(), number(), number()},
        static_cast<LaterKeys>(unbox<int64_t>(call.constant()))};
  }

  AttentionView<Operand> attention;
  LaterKeys later_keys = LaterKeys::Seen;
};

using FusedAttentionCall = FusedAttentionView<Tensor>;
using FusedAttentionNode = FusedAttentionView<Value*>;

/// Makes the call.
Tensor attend_fused(const FusedAttentionCall& fused);

/// What `mask` adds to scores of `dtype`: itself, or if it has bools, 0 for true and -inf for false. It may be
/// undefined.
Tensor as_bias(const Tensor& mask, DType dtype);
/// The bools by which each query sees only the keys up to its own number.
Tensor causal_mask(Size queries, Size keys);

}  // namespace relight
