#pragma once

#include "backends/cpu/kernels/context.h"
#include "runtime/dispatch/operator.h"
#include "runtime/ops/quantized/widening_products.h"

/// Contractions of bytes and of bfloat16. The kernels take four bytes or two bfloat16 along the depth as one *word*,
/// and with that, tiles, panels and windows are those of floats.
namespace relight::cpu {

/// How many elements of `dtype` a tile takes at once.
inline int64_t per_word(DType dtype) { return size_of(sum_type(dtype)) / size_of(dtype); }

/// Whether `op` is one of the contractions in runtime/ops/quantized/widening_products.h.
bool is_widening(const Operator& op);

/// Answers `Target::lower` for a widening contraction. What it keeps whole has constant weights, and a depth of whole
/// words unless it is depthwise.
std::optional<IValue> lower_widening(const Operator& op, Args args, const Context& context);

/// A plain product or convolution of bfloat16 as a widening one, if the machine has instructions for that.
std::optional<IValue> lower_bfloat16(const Operator& op, Args args, const Context& context);

}  // namespace relight::cpu
