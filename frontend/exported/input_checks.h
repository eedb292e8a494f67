#pragma once

#include "frontend/exported/containers.h"

namespace relight::exported {

/// Emits code that raises, naming the argument, unless the leaves are as the program declares them: fixed values and
/// sizes are the example's, variable ones lie in their ranges, and those that share a symbol agree.
///
/// As in PyTorch, a least size of 2 or less is not enforced, and neither are element types. Sizes of more than one
/// symbol are left to the guards.
void emit_input_checks(const Emitter& emitter, const Program& program, const std::vector<Leaf>& leaves);

}  // namespace relight::exported
