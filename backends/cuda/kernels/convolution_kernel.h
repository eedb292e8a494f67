#pragma once

#include "backends/cuda/kernels/launch.h"
#include "runtime/ops/nn/convolution.h"

namespace relight::cuda {

/// A convolution of floating-point tensors in which each thread sums one result. It has no tiles, and is only for what
/// cuDNN refuses.
std::unique_ptr<Launch> make_convolution_kernel(const Sliding& sliding, const Operand& input, const Operand& weight,
                                                const Operand& result);

}  // namespace relight::cuda
