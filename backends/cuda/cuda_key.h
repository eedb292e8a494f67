#pragma once

#include "runtime/regions.h"

namespace relight::cuda {

/// Makes a compiler of plans for a GPU. It comes from above, since it runs the lowering passes.
using CompilerFactory = std::unique_ptr<RegionCompiler> (*)(Device gpu, bool allows_tf32);

/// Opens a GPU, and returns its name with its index. The first call also registers the kernels of the dispatch key
/// CUDA.
///
/// Under that key, a formula, a reduction, a gather, a scatter or a contraction becomes a plan of its own. Any other
/// primitive runs on the CPU, on copies.
Device activate(Device device, CompilerFactory make_compiler);

}  // namespace relight::cuda
