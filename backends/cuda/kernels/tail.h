#pragma once

#include "backends/codegen/loop_form.h"
#include "backends/cuda/kernels/launch.h"
#include "backends/cuda/libraries/library_call.h"

namespace relight::cuda {

/// What a library can do to a contraction's result before it stores it: `relu(result + bias + residual)`.
struct Tail {
  bool is_empty() const { return !bias && !residual && !has_relu; }
  Epilogue epilogue() const { return {bias.has_value(), residual.has_value(), has_relu}; }

  std::optional<Operand> bias;      ///< It is dense along the channels, and the same along all else.
  std::optional<Operand> residual;  ///< Laid out like the store.
  bool has_relu = false;
};

/// All that `form` does after its contraction, if that is a `Tail` in the contraction's element type.
std::optional<Tail> match_tail(const LoopForm& form, int64_t channel_dim);

/// Adds the launch that `contract` makes for a destination. With `stores_directly` that is the form's store. Otherwise
/// it is scratch memory that is dense in `order`, and a kernel follows which does the rest of the form.
void add_contraction(Launches& launches, LoopForm form, bool stores_directly, const Dims& order,
                     const std::function<std::unique_ptr<Launch>(const Operand&)>& contract);

}  // namespace relight::cuda
