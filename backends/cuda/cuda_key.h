#pragma once

#include "runtime/regions.h"

namespace relight::cuda {

/// Makes a compiler of plans for a GPU. It comes from above, since it runs the lowering passes.
using CompilerFactory = std::unique_ptr<RegionCompiler> (*)(Device gpu, bool allows_tf32);

/// Opens a GPU, and returns its name with its index. The first call also registers the kernels of the dispatch key
/// CUDA.
///
/// Under that key, a formula, a reduction, a gather, a scatter, a contraction or a primitive with a kernel of its own
/// becomes a plan, and a selection runs directly. Any other primitive runs on the CPU, on copies.
Device activate(Device device, CompilerFactory make_compiler);

}  // namespace relight::cuda
