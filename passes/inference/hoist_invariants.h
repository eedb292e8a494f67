#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Moves calls out of a loop that would give the same results on every trip.
///
///     for i in range(n): x = x + exp(w)   becomes   if n > 0: e = exp(w); for i in range(n): x = x + e
///
/// A call can fail, so it moves only if it precedes every side effect of the body, and the branch keeps it from
/// running when the loop would not. It stays if an input may be written, or if its result must be fresh on each trip.
/// Returns whether the graph changed.
bool hoist_invariants(Graph& graph);

}  // namespace relight
