#pragma once

#include "passes/rewrite.h"

namespace relight {

/// Applies algebraic rules that need no values.
///
///     %y = aten::mul(%x, %one)   becomes   %x   if the types are known to agree, and nothing could tell the two apart
///
/// Returns whether the graph changed.
bool simplify(Graph& graph);

const std::vector<Rule>& simplify_rules();

}  // namespace relight
