#pragma once

#include "ir/graph/graph.h"
#include "runtime/target.h"

namespace relight {

/// Finds products and convolutions that widen a tensor and narrow it again, such as an inverted residual block or a
/// transformer's feed-forward layer, and marks each kernel of such a *chain* but the last.
///
///     %wide = prim::Kernel(%x)      becomes   %wide = prim::Kernel[feeds_next=1](%x)
///     %y = prim::Kernel(%wide)                %y = prim::Kernel(%wide)
///
/// A plan then runs the chain band by band, if its costs say so, and the wide tensors never leave a core's cache. A
/// chain ends at a tensor that has another reader, or that is no larger than those before and after it. Run after
/// fuse_kernels, and before plan_memory, which keeps a chain's tensors apart. Returns whether the graph changed.
bool chain_products(Graph& graph, const Target& target);

}  // namespace relight
