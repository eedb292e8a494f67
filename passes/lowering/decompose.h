#pragma once

#include "ir/graph/graph.h"
#include "runtime/keys/functionalize.h"
#include "runtime/target.h"

namespace relight {

/// Replaces the composites in a captured region by the primitives that define them.
///
///     %y = aten::linear(%x, %w, %b)   becomes   %p = relight::matmul(%x, %w_transposed)
///                                               %y = aten::add(%p, %b_expanded, %one)
///
/// It replays the graph under capture, so views become `prim::View`, writes `prim::Overwrite`, and what depends only
/// on constants is folded. Contractions stay whole if the target wants them so. Returns true.
bool decompose(Graph& graph, const Target& target);

/// The same for calls that a later pass captures.
Functionalizer::Lowering decomposition(const Target& target);

}  // namespace relight
