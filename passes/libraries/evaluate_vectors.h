#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Evaluates the pointwise calls that make a short tensor of floating-point numbers from constants.
///
///     %scale = aten::mul(%gain, aten::rsqrt(%variance))   becomes   %scale = prim::Constant[value=Float(512){...}]()
///
/// Capture evaluates only the very shortest, since on a CPU the rest cost next to nothing. On a GPU each is a launch.
/// Run on a decomposed region. Returns whether the graph changed.
bool evaluate_vectors(Graph& graph);

/// The elements of `value` if it is a constant tensor of plain sizes or a view of one, and else an undefined tensor.
Tensor known_elements(Value* value);

}  // namespace relight
