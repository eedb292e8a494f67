#pragma once

#include "backends/codegen/loop_form.h"
#include "backends/cuda/kernels/launch.h"

namespace relight::cuda {

/// The elements that `form` reaches through one of its accesses, over its space.
Operand operand_of(const LoopForm& form, size_t access);

/// The launches for a form of pointwise operators, gathers and reductions. `LoopNest` says how threads share it.
///
/// That is one kernel, unless a few long reductions would leave the GPU idle. Then a launch for each reduction leaves
/// partial results, which the later ones fold in a fixed order. So results repeat exactly.
Launches launch_loops(LoopForm form);

/// The launches for forms without reductions, none of which touches what another writes. They share one kernel, but for
/// those that transpose.
Launches launch_side_by_side(std::vector<LoopForm> forms);

/// The kernel for a form without reductions. If it has a contraction, that has left its result in `contracted`.
std::unique_ptr<Launch> make_loop_kernel(LoopForm form, const std::optional<Operand>& contracted = {});

}  // namespace relight::cuda
