#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Folds an addition, subtraction, multiplication or division by a constant into the convolution or linear layer
/// before it.
///
///     %y = aten::mul(aten::linear(%x, %w, %b), %two)   becomes   %y = aten::linear(%x, %w2, %b2)
///
/// The constant may vary only along the layer's channels, and must change neither the type nor the sizes of its result.
/// That result may have no other reader, and a weight that is shared is not scaled. Run after merge_duplicates, which
/// shows what is shared. Returns whether the graph changed.
bool fold_arithmetic(Graph& graph);

}  // namespace relight
