#pragma once

#include <span>
#include <vector>

#include "ir/graph/graph.h"

namespace relight::cuda {

/// Finds the kernels that can share a launch with the first of `nodes`, which follow each other in a lowered region.
///
/// The parts of a concatenation and the borders of a padding are written by a kernel each, and a launch would take
/// longer than most of them. So it gives the kernels without reductions or contractions that write separate parts of
/// one tensor, with no other work between them. They may all run at the place of the last. The result is empty if
/// the first node is no such kernel.
std::vector<const JitNode*> leading_part_writes(std::span<JitNode* const> nodes);

}  // namespace relight::cuda
