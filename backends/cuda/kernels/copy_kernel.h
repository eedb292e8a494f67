#pragma once

#include "backends/cuda/kernels/launch.h"

namespace relight::cuda {

/// Copies elements of any type as they are. Both operands have the same type and sizes, and do not overlap.
std::unique_ptr<Launch> make_copy_kernel(Operand to, Operand from);

/// The same now, for tensors. `from` is on `gpu`, and `to` is there or on the host.
void copy_elements(Gpu& gpu, const Tensor& to, const Tensor& from);

}  // namespace relight::cuda
