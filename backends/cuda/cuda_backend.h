#pragma once

#include "api/compile/plan_compiler.h"

namespace relight {

/// Makes plans for the GPU that `options` names. If it names only a GPU's instruction set, no GPU is needed: the
/// kernels go into the listing, and the plans fail, so that the interpreter does their work.
std::unique_ptr<PlanCompiler> make_gpu_compiler(const Options& options);

}  // namespace relight
