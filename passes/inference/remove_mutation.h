#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Replaces in-place operators with pure ones, so that later passes can move and merge them.
///
///     %b = aten::relu_(%a)   becomes   %b = aten::relu(%a)   and later uses of %a read %b
///
/// A write stays if it could be seen by another route: through a view, a container, a graph input or an attribute.
/// It also stays if the pure operator might give another type or size, as `add` can. Capture removes all that are
/// left. Run after inline_calls, since a call may keep its arguments. Returns whether the graph changed.
bool remove_mutation(Graph& graph);

}  // namespace relight
