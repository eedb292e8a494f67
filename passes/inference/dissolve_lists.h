#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Builds a list at once that was appended to item by item, and lets those who take a list apart read its items from
/// where it was built.
///
///     %l = prim::ListConstruct(%a)
///     %m = aten::append(%l, %b)
///     %x = aten::__getitem__(%l, %one)   becomes   %l = prim::ListConstruct(%a, %b)   and uses of %x read %b
///
/// An append stays if it is in another block than the list, or follows any other use of it. A read stays if the list
/// may still be written. Returns whether the graph changed.
bool dissolve_lists(Graph& graph);

}  // namespace relight
