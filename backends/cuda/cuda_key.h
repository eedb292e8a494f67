#pragma once

namespace relight {

/// Registers the kernels of the dispatch key CUDA, the first time.
///
/// A formula, a reduction, a gather, a scatter or a contraction becomes a plan of its own. Any other primitive runs on
/// the CPU, on copies.
void install_cuda_key();

}  // namespace relight
