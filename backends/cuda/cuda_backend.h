#pragma once

#include "backends/backend.h"
#include "runtime/plan/workspace.h"

namespace relight {

/// Makes plans for `device`, if that is a GPU. `workspace` must outlive it.
///
/// Otherwise it needs no GPU, and only `keeps_listing` of the kernels for `architecture`, such as `sm_90`. Its plans
/// then fail, so that the interpreter does their work.
std::unique_ptr<Backend> make_cuda_backend(Device device, std::string_view architecture, Workspace& workspace,
                                           bool allows_tf32, bool keeps_listing);

}  // namespace relight
