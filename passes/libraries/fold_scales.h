#pragma once

#include "ir/graph/graph.h"
#include "runtime/ops/weight_cache.h"

namespace relight {

/// Folds the constant scales and shifts of each channel that follow a convolution, such as a batch norm's, into its
/// constant weight and one bias.
///
///     (relight::convolution(%x, %w) + %b) * %scale + %shift   becomes   relight::convolution(%x, %w2) + %b2
///
/// Of two convolutions that are added, as in a residual block, one takes both biases.
///
/// Views, copies and the widening of half precision may lie between them. No result on the way may have another reader,
/// and the new constants must be finite. `cache` keeps the new weights. Run on a decomposed region, after
/// evaluate_vectors and before choose_layouts. Returns whether the graph changed.
bool fold_scales(Graph& graph, const WeightCache& cache);

}  // namespace relight
