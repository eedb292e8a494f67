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

/// What the trips of a recurrence read and write, with each tensor given by a `Where` of its first element.
template <class Where>
struct RecurrenceTrips {
  /// A tensor of which each trip takes one item.
  struct Items {
    Where first;
    Size stride;  ///< It counts bytes.
  };

  RecurrenceTrips(const JitNode& node, const std::function<Where(const Value&)>& locate)
      : count(RecurrenceNode(node).count()), is_reversed(RecurrenceNode(node).is_reversed) {
    const auto items_of = [&](const Value& value) {
      return Items{locate(value), value.type()->geometry().strides[0] * size_of(value.type()->dtype())};
    };
    sequence = items_of(*node.input(0));
    for (size_t i = 1; i < node.inputs().size(); ++i) others.push_back(locate(*node.input(i)));
    for (const Value* output : node.outputs()) states.push_back(items_of(*output));
  }

  Size count;
  bool is_reversed;
  Items sequence;
  std::vector<Where> others;  ///< The first state, and then the parameters.
  std::vector<Items> states;
};

}  // namespace relight
