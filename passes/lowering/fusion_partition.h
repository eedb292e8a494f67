#pragma once

#include <deque>
#include <vector>

#include "runtime/plan/fused_kernel.h"
#include "runtime/target.h"

namespace relight {

/// The nodes that one kernel computes, and where it reads them.
///
/// A kernel runs over a space of points. Each tensor that it needs is read through an *access*: the strides and offset
/// that map a point to an element of that tensor. If the tensor's producer is a member, the element is computed on
/// the spot, from accesses to its own operands; else it is loaded.
struct FusionGroup {
  struct Access {
    Value* base;  ///< No view.
    Geometry geometry;
    /// If the producer is a member: the accesses to its tensor inputs.
    std::optional<boost::container::small_vector<size_t, 4>> operands;
  };

  JitNode* root;                 ///< Whose result the kernel stores.
  Geometry store;                ///< Its sizes are the space.
  Dims reduced;                  ///< The dimensions of the space that reductions fold.
  std::vector<Access> accesses;  ///< The first gives the stored element.
  JitNode* contraction = nullptr;
  size_t member_count = 0;
  bool has_gather = false;
};

/// Splits the nodes that `target` can compile into groups, each of which becomes a kernel. A node is in one group.
///
/// Consumers pull producers in, as long as no element is then computed twice. A reduction joins a consumer that
/// reads each of its results once, or that runs over the reduced dimensions itself, as in softmax. A contraction takes
/// its only consumer as its epilogue, if that is pointwise.
std::deque<FusionGroup> partition_for_fusion(const Graph& graph, const Target& target);

/// Whether a reduction only copies its input, as one over a variable size does once a guard has pinned that to 1.
bool folds_nothing(const JitNode& reduction);

}  // namespace relight
