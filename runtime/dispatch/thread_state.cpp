#include "runtime/dispatch/thread_state.h"

#include "ir/values/parts.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

constinit thread_local ThreadState state;

constexpr DispatchKeySet see_parts{
    DispatchKey::Capture,         DispatchKey::Functionalize,         DispatchKey::Vmap,
    DispatchKey::ADInplaceOrView, DispatchKey::AutogradFunctionality, DispatchKey::AutocastCPU};

}  // namespace

ThreadState& ThreadState::current() { return state; }

Modes& Modes::current() { return state.modes; }

LocalKeys::LocalKeys(DispatchKeySet included, DispatchKeySet excluded)
    : outer_included_(std::exchange(state.included, included)),
      outer_excluded_(std::exchange(state.excluded, excluded)) {}

LocalKeys::~LocalKeys() {
  state.included = outer_included_;
  state.excluded = outer_excluded_;
}

DispatchKeySet LocalKeys::included() { return state.included; }

DispatchKeySet LocalKeys::excluded() { return state.excluded; }

DispatchKeySet LocalKeys::current() { return state.included - state.excluded; }

DispatchKeySet LocalKeys::applied_to(DispatchKeySet of_arguments) {
  constexpr DispatchKeySet always{DispatchKey::CPU, DispatchKey::BackendSelect};
  constexpr DispatchKeySet autocast{DispatchKey::AutocastCPU};
  const Modes& modes = state.modes;
  if (modes.is_cpu_autocast_enabled || modes.precision != Precision::Float) of_arguments = of_arguments | autocast;
  const DispatchKeySet keys = (of_arguments | always | state.included) - state.excluded;
  return (keys & layout_keys).empty() ? keys : keys - see_parts;
}

}  // namespace relight
