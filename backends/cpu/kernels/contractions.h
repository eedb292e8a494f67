#pragma once

#include <memory>

#include "backends/codegen/loop_form.h"
#include "backends/codegen/routine.h"
#include "backends/cpu/kernels/context.h"
#include "runtime/ops/nn/convolution.h"

/// The kernels that start with a contraction, in float or double. Each says what it needs of its operands.
namespace relight::cpu {

/// The rows of the left operand are contiguous. The right one is a constant, or has contiguous rows or columns.
std::unique_ptr<KernelCode> make_matmul_kernel(LoopForm form, const Context& context);

/// The rows of the left operand are contiguous. The others are constants, and the call has no `block`.
std::unique_ptr<KernelCode> make_narrow_matmul_kernel(LoopForm form, const Context& context);

/// The rows of the left operand are contiguous, and so are the others. The panels are as wide as a `RoundedTile`.
std::unique_ptr<KernelCode> make_rounded_matmul_kernel(LoopForm form, const Context& context);

/// The rows of the query are contiguous, and the rows or the columns of the keys and the values. The attention may be
/// ragged.
std::unique_ptr<KernelCode> make_attention_kernel(LoopForm form, const Context& context);

/// The rows of the query, the keys and the values are contiguous. The last two may have half precision.
std::unique_ptr<KernelCode> make_attention_parts_kernel(LoopForm form, const Context& context);

/// The weight is a constant. `takes_any_layout` says what the input must be like.
std::unique_ptr<KernelCode> make_convolution_kernel(LoopForm form, const Context& context);

/// A convolution with a weight of these sizes either takes an input in any layout, but no padding; or it takes padding,
/// and needs the channels contiguous.
bool takes_any_layout(const Dims& weight, const Sliding& sliding);

}  // namespace relight::cpu
