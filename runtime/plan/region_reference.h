#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace relight {

/// Evaluates a captured region, at any stage of its lowering, node by node through the dispatcher and without sharing
/// memory. It defines what a plan of that graph must compute. `inputs` have the types and strides of the graph's.
///
/// Returns each tensor by the id of its value. Elements that no node writes are zero.
std::vector<Tensor> evaluate_region(const Graph& region, std::span<const Tensor> inputs);

}  // namespace relight
