#pragma once

#include "backends/cpu/kernels/context.h"
#include "backends/cpu/weight_types.h"
#include "runtime/ops/linalg/matmul.h"

namespace relight::cpu {

/// Whether `types` asks to round the weights of `product`, and they are fit for it.
bool is_rounded(const MatmulCall& product, const WeightTypes& types);

/// Answers `Target::lower` for products whose weights are narrow in memory: because they have or fit half precision,
/// because `types` asks for it, or because the model has made them so. It gives nothing for other calls, and for a
/// narrow product that the kernel takes as it is.
std::optional<IValue> lower_narrow_weights(const Operator& op, Args args, const WeightTypes& types,
                                           const Context& context);

}  // namespace relight::cpu
