#pragma once

#include <vector>

#include "backends/cuda/libraries/library_call.h"
#include "ir/types/dtype.h"

namespace relight::cuda {

/// All that the choice of an engine for a convolution depends on. It has two or three spatial dimensions, and its
/// tensors are dense with their channels last. Its groups follow from the sizes.
struct ConvolutionProblem {
  using Integers = std::vector<int64_t>;

  auto operator<=>(const ConvolutionProblem&) const = default;

  DType dtype;
  Integers input, weight, result;  ///< These are the sizes, in PyTorch's order.
  Integers stride, padding, dilation;
  int64_t alignment;  ///< Each tensor starts at a multiple of this many bytes.
  Epilogue epilogue;  ///< cuDNN has no ready-made engines for one without a bias.
  bool allows_tf32;
};

/// The fastest call of cuDNN that rounds no more than it may and that `accepts` lets pass, or null. Its results repeat
/// exactly. The GPU must be current.
std::unique_ptr<LibraryCall> choose_call(Gpu& gpu, const ConvolutionProblem& problem, const CallFilter& accepts);

}  // namespace relight::cuda
