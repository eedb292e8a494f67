#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Replaces a node by an equal one that has always run before it. Equal constants are merged too.
///
///     %a = aten::exp(%x)
///     %b = aten::exp(%x)   becomes   uses of %b read %a
///
/// Both stay if an input or a result may be written, or if the caller would see the second as the first.
/// Returns whether the graph changed.
bool merge_duplicates(Graph& graph);

}  // namespace relight
