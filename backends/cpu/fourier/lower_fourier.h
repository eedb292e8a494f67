#pragma once

#include "backends/cpu/kernels/context.h"
#include "runtime/ops/linalg/fourier.h"

namespace relight::cpu {

/// Answers `Target::lower` for a transform.
///
/// The kernel takes a signal in each lane. So a long signal, or one with too few beside it, becomes a matrix whose
/// columns and then rows are transformed; or if its length is nearly prime, a convolution. Only these choices leave
/// guards on a variable length. What is kept whole has its tables.
std::optional<IValue> lower_fourier(const FourierCall& transform, const Context& context);

}  // namespace relight::cpu
