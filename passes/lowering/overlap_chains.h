#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Finds two long chains of small kernels that do not depend on each other, such as the directions of a recurrent
/// layer, and puts them side by side as `lane` 0 and 1.
///
///     %a1 = prim::Kernel(%a0) ...             %b0 = prim::Kernel(%x)
///     %b0 = prim::Kernel(%x)        becomes   %a1 = prim::Kernel[lane=0](%a0) ...
///     %b1 = prim::Kernel(%b0) ...             %b1 = prim::Kernel[lane=1](%b0) ...
///
/// A plan can then give each chain a thread, where sharing every step would have the threads wait for each other all
/// the time. Run after fuse_kernels, and before plan_memory, which keeps the lanes' memory apart. Returns whether the
/// graph changed.
bool overlap_chains(Graph& graph);

}  // namespace relight
