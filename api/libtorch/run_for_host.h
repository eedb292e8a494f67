#pragma once

#include "runtime/dispatch/operator.h"

namespace relight::libtorch {

/// Calls `op` for the program: on its thread's tape if gradients may flow, and so that a write to a module's weight
/// reaches that module. `arguments` are complete.
IValue run_for_host(const Operator& op, Args arguments);

}  // namespace relight::libtorch
