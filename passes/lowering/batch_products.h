#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Merges matrix products that share their weights, and whose left operands follow each other evenly in one tensor.
///
///     %a = relight::matmul(%x[0], %w)
///     %b = relight::matmul(%x[1], %w)   becomes   %p = relight::matmul(%x[0:2], %w)   with %a and %b views of %p
///
/// An unrolled recurrent loop projects each step's input so. One product reads the weights once, not once a step.
/// Run on a decomposed region, before choose_layouts. Returns whether the graph changed.
bool batch_products(Graph& graph);

}  // namespace relight
