#pragma once

#include "backends/codegen/loop_form.h"
#include "backends/cuda/kernels/launch.h"

namespace relight::cuda {

/// The launch that does a `relight::update` in its target's own memory, and the one that undoes it. The time that they
/// take grows with the square of the number of slices.
Launches launch_update(const LoopForm& form);

}  // namespace relight::cuda
