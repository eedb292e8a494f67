#pragma once

#include "api/model.h"

namespace relight {

/// Adds a note to `error` for each tensor among the `arguments` of `method`, which start with `self`, whose element
/// type is not that of the example that the model was traced or exported with. Such a call may work, so it is not
/// refused.
void note_unlike_example(Error& error, const Metadata& metadata, const Function& method, Args arguments);

}  // namespace relight
