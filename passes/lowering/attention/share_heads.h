#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Lets attention read keys and values where they lie, if the model has repeated each head for the queries that share
/// it. The heads become two dimensions of the batch, and the keys and values broadcast along the second.
///
///     %k4 : Float(1, 8, n, 64) = a copy of %k : Float(1, 2, n, 64), each head four times
///     %y = relight::attention(%q, %k4, %v4)   becomes   attention over a batch of (1, 2, 4), with views of %k and %v
///
/// Run before choose_layouts, which removes copies that change no sizes. Returns whether the graph changed.
bool share_heads(Graph& graph);

}  // namespace relight
