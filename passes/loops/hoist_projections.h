#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Applies a linear layer to a whole sequence at once, where a loop applies it to each item.
///
///     for i in range(len(x)): h = f(h, linear(x[i], w))   becomes   p = linear(x, w); for i in ...: h = f(h, p[i])
///
/// One product reads the weights once, not once a trip. The loop must visit all items, and so `index_sequences` runs
/// first. The weight must be a constant that does not widen them much, since a model may loop in order to save memory.
/// Otherwise the call moves as in `hoist_invariants`. Returns whether the graph changed.
bool hoist_projections(Graph& graph);

}  // namespace relight
