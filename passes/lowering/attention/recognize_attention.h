#pragma once

#include "ir/graph/graph.h"
#include "runtime/target.h"

namespace relight {

/// Finds attention that a model spells out, so that its scores need never be stored.
///
///     %s = relight::matmul(%q, %k_transposed)
///     %t = masked_fill(%s / 8 + %b, %m, -1e9)   becomes   %y = relight::attention(%q, %k, %v, %bias, %m, 0.125, nan)
///     %y = relight::matmul(softmax(%t), %v)
///
/// Between the two products, the scores may be multiplied or divided by numbers, added to, masked and reshaped, in any
/// order. Nothing else may read them or their softmax, but a guard against rows of -inf. Run after decompose, which
/// gives every spelling of a product or a softmax the same form. Returns whether the graph changed.
bool recognize_attention(Graph& graph, const Target& target);

}  // namespace relight
