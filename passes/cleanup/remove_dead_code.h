#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Removes nodes that have no side effects and whose results nothing uses, and unused results of branches and loops.
///
/// As in PyTorch, an operator that would have failed on its arguments is removed like any other; an explicit raise
/// is not. Returns whether the graph changed.
bool remove_dead_code(Graph& graph);

/// The same, but calls of operators stay, so that a model still fails on the inputs that they refuse. At level 2 they
/// cost nothing, since capture checks their sizes and types, and a plan keeps only those that check values.
bool remove_dead_values(Graph& graph);

}  // namespace relight
