#pragma once

#include "ir/graph/graph.h"
#include "runtime/target.h"

namespace relight {

/// Replaces everything in a region that the target can compile by `prim::Kernel` nodes (see
/// runtime/plan/fused_kernel.h).
///
///     %p = relight::matmul(%x, %w)
///     %s = aten::add(%p, %b, %one)
///     %y = aten::relu(%s)            becomes   %y = prim::Kernel[body=...](%x, %w, %b_expanded)
///
/// `partition_for_fusion` says what goes together. An overwrite becomes a kernel that computes its part straight into
/// the window. Run after choose_layouts. Returns whether the graph changed.
bool fuse_kernels(Graph& graph, const Target& target);

}  // namespace relight
