#pragma once

#include "ir/graph/graph.h"
#include "runtime/target.h"

namespace relight {

/// Lets the kernels of `relight::update` write the memory of the region's inputs, so that a step of a cache costs only
/// the elements that it writes.
///
///     %new = prim::Kernel(%old, %part)   becomes   %saved = prim::Empty()
///                                                  %new = prim::Kernel[in_place=1, undoable=1](%old, %part, %saved,
///                                                  %old)
///
/// Each update waits until its result is first read. Whatever reads the old elements even later gets a copy of them.
/// runtime/plan/update_kernel.h describes the kernels. Run after fuse_kernels, which moves reads. Returns whether the
/// graph changed.
bool update_in_place(Graph& graph, const Target& target);

}  // namespace relight
