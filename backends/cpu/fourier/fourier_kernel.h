#pragma once

#include <memory>

#include "backends/codegen/loop_form.h"
#include "backends/codegen/routine.h"
#include "backends/cpu/kernels/context.h"

namespace relight::cpu {

/// The kernel for a transform that `lower_fourier` has kept whole, and its epilogue. A task transforms as many signals
/// as a vector has lanes. The code depends on no length.
std::unique_ptr<KernelCode> make_fourier_kernel(LoopForm form, const Context& context);

/// Whether that kernel reads an input with whole vectors: its signals are contiguous, or many of them lie side by side.
bool suits_fourier_kernel(const Geometry& input);

}  // namespace relight::cpu
