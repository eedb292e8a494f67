#pragma once

#include "backends/codegen/loop_form.h"
#include "backends/cuda/kernels/launch.h"

namespace relight::cuda {

/// The elements that `form` reaches through one of its accesses, over its space.
Operand operand_of(const LoopForm& form, size_t access);

/// The kernel for a form of pointwise operators, gathers and reductions. If it has a contraction, that has left its
/// result in `contracted`.
///
/// Neighbouring threads take neighbouring elements, four each where all addresses allow it. A reduction is shared by a
/// warp or a block, unless it is short or runs across the memory.
std::unique_ptr<Launch> make_loop_kernel(LoopForm form, const std::optional<Operand>& contracted = {});

}  // namespace relight::cuda
