#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Joins chains of permutations and transposes, and folds the transpose of a weight into the product that reads it.
///
///     %y = aten::transpose(aten::permute(%x, [2, 0, 1]), 0, 1)   becomes   %y = aten::permute(%x, [0, 2, 1])
///     %y = aten::matmul(%x, aten::t(%w))                         becomes   %y = aten::linear(%x, %w)
///
/// A constant matrix counts as the transpose of its own transpose, so that the passes for linear layers see it.
/// A chain stays if no permutation in it tells the rank, or if a tensor in it may be written. No weight is copied.
/// Returns whether the graph changed.
bool fold_transposes(Graph& graph);

}  // namespace relight
