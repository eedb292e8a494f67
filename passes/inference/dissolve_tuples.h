#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Lets those who take a tuple apart read its items from where it was built.
///
///     %t = prim::TupleConstruct(%a, %b)
///     %x, %y = prim::TupleUnpack(%t)       becomes   uses of %x and %y read %a and %b
///
/// Tuples cannot change, so this is always safe. Returns whether the graph changed.
bool dissolve_tuples(Graph& graph);

}  // namespace relight
