#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Gives each intermediate of a fused region a place in one arena, as the attribute `arena_offsets` of its node.
///
/// Memory is reused once the last reader of a tensor, through any view, has run; what was freed last is taken first,
/// since it is still in the cache. What a chain of `chain_products` reads stays until the chain ends. Outputs have the
/// offset -1, as has a tensor that another kernel updated in place. Returns true.
bool plan_memory(Graph& graph);

}  // namespace relight
