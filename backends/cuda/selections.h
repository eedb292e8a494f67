#pragma once

#include <optional>

#include "backends/cuda/driver/gpu.h"
#include "runtime/dispatch/operator.h"

namespace relight::cuda {

/// Runs an operator whose result's size depends on data: `aten::nonzero` or `torchvision::nms`. The host reads one
/// count, and so waits for the GPU. Returns nothing for any other operator, and for arguments that are complex, empty
/// or invalid.
std::optional<Tensor> run_selection(Gpu& gpu, const Operator& op, Args args);

}  // namespace relight::cuda
