#pragma once

#include "ir/graph/graph.h"

namespace relight {

namespace attr {
inline const Symbol reversed("attr::reversed");
}  // namespace attr

/// A `prim::Recurrence` node, which `outline_recurrences` makes of a call of `relight::recurrence`.
///
///     %outputs = prim::Recurrence[body=graph(%item, %state): ..., reversed=0](%sequence, %first_state)
///
/// Its inputs are the sequence, the first state, whose parts are contiguous, and any parameters that are no constants.
/// The body is a lowered region that takes the same, with one item in place of the sequence, and gives the next state.
/// The outputs stack the states.
struct RecurrenceNode {
  explicit RecurrenceNode(const JitNode& node)
      : body(*node.g(attr::body)), sequence(node.input()), is_reversed(node.i(attr::reversed) != 0) {}

  Size count() const { return sequence->type()->geometry().sizes[0]; }

  const Graph& body;
  Value* sequence;
  bool is_reversed;
};

}  // namespace relight
