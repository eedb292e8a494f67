#pragma once

#include <span>
#include <vector>

#include "api/export/phase_cover.h"

namespace relight {

/// Everything that some methods can do, in any order, from one state on. See `Standalone`.
struct Phases {
  struct Method {
    std::vector<std::vector<Standalone::Transition>> by_phase;
    Signature signature;  ///< It is the same in all phases.
  };

  std::vector<Method> methods;
  std::string initial_state;
  int64_t state_bytes = 0;
};

/// Captures and lowers each call in each form that the state can take. All `calls` start from the same state.
///
/// Throws an `ErrorKind::Unsupported` error that names what a library cannot do, or what the model raises if one of the
/// calls fails in every phase.
Phases explore_phases(std::span<const SizedCall> calls, const CpuTarget& target);

}  // namespace relight
