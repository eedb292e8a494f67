#pragma once

#include "runtime/cpp_function.h"

/// The key MkldnnCPU. PyTorch keeps such tensors in oneDNN's blocked layouts. Here one only wraps a contiguous tensor,
/// since `choose_layouts` and packing do that work for every model.
namespace relight {

/// Calls `op` on the dense tensors, and wraps the results if its first tensor is an Mkldnn tensor. It serves every
/// operator of Relight's own, and so also those that PyTorch refuses for this layout.
IValue call_on_dense_tensors(const Operator& op, DispatchKeySet keys, Args args);

}  // namespace relight
