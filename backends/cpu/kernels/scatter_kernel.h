#pragma once

#include <memory>

#include "backends/codegen/loop_form.h"
#include "backends/codegen/routine.h"
#include "backends/cpu/kernels/context.h"

namespace relight::cpu {

/// Makes the kernel of `relight::combine_rows`. A task owns a range of the result's rows, and adds to them in the order
/// of the source. So no two threads write one element, and the sums are the same whatever the number of threads.
std::unique_ptr<KernelCode> make_scatter_kernel(const LoopForm& form, const Context& context);

/// The kernel of a `relight::update` that `update_in_place` has made undoable. Its operands may have any strides.
std::unique_ptr<KernelCode> make_update_kernel(const LoopForm& form, const Context& context);

}  // namespace relight::cpu
