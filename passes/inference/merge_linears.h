#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Merges linear layers with constant weights that read the same tensor, as attention's projections do.
///
///     %q = aten::linear(%x, %wq, %bq)
///     %k = aten::linear(%x, %wk, %bk)   becomes   %qk = aten::linear(%x, %w, %b)   with %q and %k copied out of %qk
///
/// The copies keep each result dense and its own. Layers merge only within a block, if nothing writes their input,
/// and if their weights serve no other node. Run after merge_duplicates, which shows what is shared.
/// Returns whether the graph changed.
bool merge_linears(Graph& graph);

}  // namespace relight
