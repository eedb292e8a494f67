#pragma once

#include "backends/cuda/kernels/launch.h"
#include "runtime/dispatch/operator.h"

/// The operators whose definitions are C++ kernels, and for which a GPU has kernels of its own.
namespace relight::cuda {

/// Whether `op` is one of them. It has a shape rule, and returns one tensor.
bool has_own_kernel(const Operator& op);

/// The launches for a call in a lowered region. There are none if it is left to the CPU: because its operator has no
/// kernel, or one of its tensors is complex or empty.
Launches launch_primitive(const JitNode& call);

}  // namespace relight::cuda
