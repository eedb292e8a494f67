#include "runtime/ops/nn/convolution.h"

#include <numeric>

#include "backends/cuda/kernels/contractions.h"
#include "backends/cuda/kernels/convolution_kernel.h"
#include "backends/cuda/kernels/library_launch.h"
#include "backends/cuda/kernels/loop_kernel.h"

namespace relight::cuda {
namespace {

/// cuDNN has no convolution in one dimension, so a row becomes an image of height 1. `spatial_begin` is the position
/// in `values` of the first spatial dimension, and `neutral` what the new one gets.
ConvolutionProblem::Integers as_image(const Dims& values, size_t spatial_begin, int64_t neutral) {
  ConvolutionProblem::Integers integers(values.begin(), values.end());
  if (integers.size() == spatial_begin + 1) integers.insert(integers.end() - 1, neutral);
  return integers;
}

/// The operands are aligned, and dense with their channels last.
std::unique_ptr<Launch> convolve_in_library(const Sliding& sliding, const std::array<Operand, 3>& operands,
                                            const Tail& tail, const Libraries& libraries, Rounding rounding) {
  const auto& [input, weight, result] = operands;
  const int64_t images = input.geometry.sizes[0];
  const Batch batch{images, {input.geometry.numel() / images, 0, result.geometry.numel() / images}};
  ConvolutionProblem problem{.dtype = result.dtype,
                             .input = as_image(input.geometry.sizes, 2, 1),
                             .weight = as_image(weight.geometry.sizes, 2, 1),
                             .result = as_image(result.geometry.sizes, 2, 1),
                             .stride = as_image(sliding.stride, 0, 1),
                             .padding = as_image(sliding.pad_before, 0, 0),
                             .dilation = as_image(sliding.dilation, 0, 1),
                             .alignment = base_alignment,
                             .epilogue = tail.epilogue(),
                             .allows_tf32 = rounding.allows_tf32};
  if (images > longest_library_batch) {
    problem.input[0] = problem.result[0] = share_of_call(images);
    for (const int64_t stride : batch.strides)
      problem.alignment = std::gcd(problem.alignment, stride * size_of(result.dtype));
  }
  return make_library_launch(libraries, problem, operands, tail, {&batch, 1});
}

bool can_store(const LoopForm& form, const Tail& tail, const Dims& order) {
  const Operand result = operand_of(form, 0);
  return result.geometry.is_dense_in(order) && result.alignment() == base_alignment && (tail.is_empty() || tail.bias);
}

}  // namespace

Launches launch_convolution(const LoopForm& form, const Libraries& libraries, Rounding rounding) {
  Launches launches;
  const auto convolution = form.contraction_as<ConvolutionNode>();
  const Dims order = channels_last_order(std::ssize(form.sizes));
  const Operand input = launches.dense(Operand::of(convolution.input), order);
  Value* const filters = convolution.weight;
  const Operand weight = constant_tensor(filters).defined() ? Operand::reordered(filters, order)
                                                            : launches.dense(Operand::of(filters), order);
  std::optional<Tail> tail = match_tail(form, 1);
  if (tail && !can_store(form, *tail, order)) tail.reset();
  try_add_contraction(launches, form, tail, order, [&](const Operand& result, const Tail& rest) {
    auto launch = convolve_in_library(convolution.sliding, {input, weight, result}, rest, libraries, rounding);
    if (!launch && rest.is_empty()) launch = make_convolution_kernel(convolution.sliding, input, weight, result);
    return launch;
  });
  return launches;
}

}  // namespace relight::cuda
