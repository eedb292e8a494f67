#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Replaces a loop with a constant number of trips by copies of its body, in which the trip number is a constant.
///
///     for i in range(2): x = f(x, i)   becomes   x = f(f(x, 0), 1)
///
/// A loop stays if it can end early, or if the copies would be more than `Limits::unrolled_nodes`.
/// Returns whether the graph changed.
bool unroll_loops(Graph& graph);

}  // namespace relight
