#pragma once

#include <memory>

#include "backends/codegen/loop_form.h"
#include "backends/codegen/routine.h"
#include "backends/cpu/kernels/context.h"

namespace relight::cpu {

/// The kernel of `relight::sparse_matmul` and its epilogue, in float or double. The rows of the dense operand are
/// contiguous.
///
/// Each task takes whole rows, with about the same number of rows and entries together. It sums each row in registers,
/// in the order of its entries, so results do not depend on the threads. A bad offset or column reports a fault.
std::unique_ptr<KernelCode> make_sparse_matmul_kernel(LoopForm form, const Context& context);

}  // namespace relight::cpu
