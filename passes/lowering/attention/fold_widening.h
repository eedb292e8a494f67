#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Lets the attention of few queries read keys and values of half precision where they lie. Otherwise each step of a
/// decoder would copy its whole cache as floats.
///
///     %k32 : Float(1, 2, n, 64) = a copy of %k : Half(1, 2, n, 64), and the same for %v32
///     %y = relight::attention_parts(%q, %k32, %v32)   becomes   %y = relight::attention_parts(%q, %k, %v)
///
/// `relight::fused_attention` also reads its bias so, however many queries it has.
///
/// Run before share_heads, which then finds the heads that were repeated in half precision. Returns whether the graph
/// changed.
bool fold_widening(Graph& graph);

}  // namespace relight
