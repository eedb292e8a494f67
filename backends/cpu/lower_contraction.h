#pragma once

#include "backends/cpu/kernels/context.h"
#include "backends/cpu/weight_types.h"
#include "runtime/dispatch/operator.h"

namespace relight::cpu {

/// Whether the kernels of contractions compute in this type.
inline bool has_tiles(DType dtype) { return dtype == DType::Float || dtype == DType::Double; }
inline bool has_scatters(DType dtype) { return has_tiles(dtype) || dtype == DType::Long || dtype == DType::Int; }

/// `Target::lower` for the CPU: restates a contraction or a scatter in the calls for which it has the best kernels.
std::optional<IValue> lower_contraction(const Operator& contraction, Args args, const WeightTypes& weight_types,
                                        const Context& context);

}  // namespace relight::cpu
