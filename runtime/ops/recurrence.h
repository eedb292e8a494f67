#pragma once

#include "runtime/ops/call_reader.h"
#include "runtime/ops/functional.h"

namespace relight {

/// `relight::recurrence`: a loop along the first dimension of `sequences`, which a plan repeats and does not unroll.
///
/// `step` names an operator `(Tensor[] items, Tensor[] state, Tensor[] parameters) -> Tensor[]`, which gives the next
/// state. The recurrence returns, for each part of the state, a contiguous stack of what it is after each item.
template <class Operand>
struct RecurrenceView {
  using Operands = decltype(std::declval<CallReader<Operand>>().operands());

  static std::optional<RecurrenceView> of(CallReader<Operand> call) {
    if (call.primitive() != Primitive::Recurrence) return std::nullopt;
    return RecurrenceView{call.constant().to_str(), call.operands(), call.operands(), call.operands(),
                          call.constant().to_bool()};
  }
  /// The node that lists the first state of a call in a captured graph.
  static JitNode* state_list(const JitNode& call) { return call.input(2)->node(); }

  std::string step;
  Operands sequences;
  Operands state;
  Operands parameters;
  bool is_reversed;
};

using RecurrenceCall = RecurrenceView<Tensor>;

/// Calls `relight::recurrence`. The sequences have one length, which is not 0. It has no derivative.
Tensors recur(const RecurrenceCall& loop);
/// The state after `items`, which must have the sizes and types of `loop.state`.
Tensors take_step(const RecurrenceCall& loop, const Tensors& items);

}  // namespace relight
