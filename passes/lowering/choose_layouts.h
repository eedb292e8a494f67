#pragma once

#include "ir/graph/graph.h"
#include "runtime/target.h"

namespace relight {

/// Decides how each intermediate of a decomposed region lies in memory, and changes its type's strides to match.
///
/// Capture has already answered every question that the model asked about strides, so only the region's inputs and
/// outputs must keep PyTorch's layout. Everything else follows its operands, which carries channels-last from one
/// convolution to the next and makes `contiguous` free. A copy is added only where a view cannot be expressed in the
/// new layout, where a contraction needs another, or where a cost model finds that an operand is gathered so often that
/// transposing it pays. Each output ends as a distinct tensor that the region computes. Returns true.
bool choose_layouts(Graph& graph, const Target& target);

}  // namespace relight
