#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Evaluates nodes whose inputs are all constants, and replaces a branch on a constant by the side that is taken.
///
///     %n = aten::add(%two, %three)   becomes   %n = prim::Constant[value=5]()
///
/// A node stays if it has side effects, if it fails (it may never be reached), if its result would be much larger
/// than its inputs, or if that result must be fresh in each call because it is written or returned.
/// Returns whether the graph changed.
bool fold_constants(Graph& graph);

}  // namespace relight
