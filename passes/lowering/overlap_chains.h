#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Finds long chains of small kernels that do not depend on each other, such as the directions of a recurrent layer
/// or the members of an ensemble, and puts them side by side as `lane` 0, 1 and so on.
///
///     %a1 = prim::Kernel(%a0) ...             %b0 = prim::Kernel(%x)
///     %b0 = prim::Kernel(%x)        becomes   %a1 = prim::Kernel[lane=0](%a0) ...
///     %b1 = prim::Kernel(%b0) ...             %b1 = prim::Kernel[lane=1](%b0) ...
///
/// A plan then gives each chain to one thread, if its costs say that sharing every step would have the threads wait
/// for longer. Run after fuse_kernels, and before plan_memory, which keeps the lanes' memory apart. Returns whether the
/// graph changed.
bool overlap_chains(Graph& graph);

}  // namespace relight
