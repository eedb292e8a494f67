#pragma once

#include <cstdint>

#include "runtime/dispatch/operator.h"

namespace relight {

/// Restarts the generator that all models in the process draw from, as `torch.manual_seed` does.
/// Until then, its seed comes from the operating system.
void manual_seed(uint64_t seed);

/// `kernel`, made to draw from the `torch.Generator` among its arguments, if there is one. Such a call ends a region.
Kernel with_generator(Kernel kernel);

}  // namespace relight
