#pragma once

#include "ir/graph/module.h"

namespace relight {

/// Makes attributes of the custom objects that `torch.jit.freeze` has turned into constants of a module's methods.
/// Those methods still change them, and sessions share constants. Call it before anything else holds the module.
void thaw_custom_objects(const Module& module);

}  // namespace relight
