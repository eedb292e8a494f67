#pragma once

#include "backends/cpu/kernels/context.h"
#include "runtime/dispatch/operator.h"

/// Lowers contractions of bytes and of bfloat16 to the forms that the kernels take.
namespace relight::cpu {

/// Whether `op` is one of the contractions in runtime/ops/quantized/widening_products.h.
bool is_widening(const Operator& op);

/// Answers `Target::lower` for a widening contraction. What it keeps whole has constant weights, and a depth of whole
/// words unless it suits strips.
std::optional<IValue> lower_widening(const Operator& op, Args args, const Context& context);

/// A plain product or convolution of bfloat16 as a widening one, if the machine has instructions for that.
std::optional<IValue> lower_bfloat16(const Operator& op, Args args, const Context& context);

}  // namespace relight::cpu
