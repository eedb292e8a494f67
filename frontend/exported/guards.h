#pragma once

#include "frontend/exported/containers.h"

namespace relight::exported {

/// Emits code that raises, naming the arguments, unless the program's guards hold.
///
/// A guard is a Python expression such as `L['x'].size()[0] % 3 == 0`. It is parsed and never evaluated as Python, and
/// can only do arithmetic on the arguments' sizes. Since a guard may record which branch tracing took, one that Relight
/// cannot read is an `ErrorKind::Unsupported` error.
void emit_guards(const Emitter& emitter, const Program& program, const std::vector<Leaf>& leaves);

}  // namespace relight::exported
