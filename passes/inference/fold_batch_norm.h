#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Folds a batch norm in evaluation mode into the constant weight and bias of the convolution or linear layer before
/// it.
///
///     %y = aten::batch_norm(aten::conv2d(%x, %w, %b, ...), ...)   becomes   %y = aten::conv2d(%x, %w2, %b2, ...)
///
/// The layer's result must be known to have one dimension before its channels, or the norm would scale another axis.
/// It may have no other reader, and the new weights must be finite. Returns whether the graph changed.
bool fold_batch_norm(Graph& graph);

}  // namespace relight
