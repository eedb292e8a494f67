#pragma once

#include <exception>
#include <functional>
#include <vector>

#include "api/export/signature.h"
#include "api/export/whole_call.h"

namespace relight {

/// What a method does in one phase, at all points of its grid.
struct PhaseCover {
  std::vector<Standalone::Transition> transitions;
  Signature signature;
  std::exception_ptr raised;  ///< If the model raises at all points, this is set instead of the others.
};

/// Captures and lowers `call` at its largest sizes, and again at the largest that are left, until the guards of some
/// transition hold at each point. `phase_of` numbers the forms in which those leave the state.
///
/// Throws what a library cannot do as an `ErrorKind::Unsupported` error, and what the model raises at only some points.
PhaseCover cover_phase(const SizedCall& call, const StateForm& state, const CpuTarget& target,
                       const std::function<size_t(StateForm)>& phase_of);

}  // namespace relight
