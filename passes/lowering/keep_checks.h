#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Whether a call in a decomposed region may fail because of the elements that it reads: an index that is out of
/// range, an integer divisor of zero, or a matrix that cannot be factorized. All of its result must then be computed.
bool may_fail(const JitNode& node);

/// Removes the unused nodes of a decomposed region, but for those that may fail. Each of these gets a `prim::Check` as
/// a reader, so that later passes keep it too. Returns whether the graph changed.
bool keep_checks(Graph& graph);

}  // namespace relight
