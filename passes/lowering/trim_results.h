#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Makes a node compute only the part of its result that is read, and so in turn the nodes before it. A classifier that
/// looks at one token of each sequence then runs most of its last layer on that token alone.
///
///     %y : Float(8, 100, 64) = aten::relu(%x)    becomes   %y : Float(8, 1, 64) = aten::relu(a view of %x)
///     a view of y[:, 0]                                    a view of all of %y
///
/// It trims pointwise operators and reductions along any dimension, and products and attention along their rows. All
/// readers must view the same evenly spaced indices of that dimension. A node that can fail on its data stays whole.
///
/// Run after recognize_attention, which looks for whole products. Returns whether the graph changed.
bool trim_results(Graph& graph);

}  // namespace relight
