#pragma once

#include <memory>

#include "backends/codegen/loop_form.h"
#include "backends/codegen/routine.h"
#include "backends/cpu/kernels/context.h"

namespace relight::cpu {

/// The code of a kernel without a contraction: pointwise operators, gathers and reductions in one loop nest.
std::unique_ptr<KernelCode> make_loop_kernel(LoopForm form, const Context& context);

}  // namespace relight::cpu
