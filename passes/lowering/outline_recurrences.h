#pragma once

#include "runtime/target.h"

namespace relight {

/// Replaces each call of `relight::recurrence` by a `prim::Recurrence` whose body is its step, captured once. Then it
/// lowers the bodies of all such nodes for `target`. runtime/plan/recurrence_node.h shows the form.
///
/// Run after `fuse_kernels`, when the layouts of the operands are settled. Returns whether the graph changed.
bool outline_recurrences(Graph& graph, const Target& target);

}  // namespace relight
