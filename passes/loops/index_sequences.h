#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Lets a loop over the items of `unbind` cut each from the tensor itself, so that no list of variable length is made.
///
///     %l = aten::unbind(%x, %dim)
///     %n = aten::len(%l)                   becomes   %n = aten::size(%x, %dim)
///     %item = aten::__getitem__(%l, %i)              %item = aten::select(%x, %dim, %i)
///
/// The list stays if it has any other use, if no loop reads it, or if it or the tensor may be written. Returns whether
/// the graph changed.
bool index_sequences(Graph& graph);

}  // namespace relight
