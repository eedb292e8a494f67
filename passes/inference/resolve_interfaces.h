#pragma once

#include "passes/pipeline.h"

namespace relight {

/// Gives a submodule that is declared as an interface its exact class, so that calls to it can be inlined.
///
///     %m : Layer = prim::GetAttr[name="head"](%self)   becomes   %m : Linear = prim::GetAttr[name="head"](%self)
///
/// Such a read is saved with a cast, through which PyTorch cannot write to the submodule's state.
/// Returns whether any graph changed.
bool resolve_interfaces(const Unit& unit);

}  // namespace relight
