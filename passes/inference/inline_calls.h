#pragma once

#include <span>

#include "ir/graph/graph.h"

namespace relight {

/// Replaces calls to functions and methods by their bodies, so that other passes see one graph.
///
///     %y = prim::CallMethod[name="forward"](%relu, %x)   becomes   %y = aten::relu(%x)
///
/// Each inlined node remembers the calls and the submodule that it came through. A call through an interface stays,
/// unless resolve_interfaces has found its class. So do the calls around a `with` block whose `__exit__` must run if
/// the block raises. Returns whether the graph changed.
bool inline_calls(Graph& graph);

/// Throws, without making them, if the inlined `graphs` would pass a limit on nodes, nesting or the depth of calls.
void check_inlining(std::span<Graph* const> graphs);

}  // namespace relight
