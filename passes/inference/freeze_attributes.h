#pragma once

#include "passes/pipeline.h"

namespace relight {

/// Turns attributes that no method of the unit can change into constants.
///
///     %w = prim::GetAttr[name="weight"](%self)   becomes   %w = prim::Constant[value=Float(8, 4){...}]()
///
/// It also marks the constants that are written, which makes them state.
/// Run it again after folding: a write on a branch that `training` rules out no longer counts.
/// Returns whether any graph changed.
bool freeze_attributes(const Unit& unit);

}  // namespace relight
