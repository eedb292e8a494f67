#include "backends/cpu/widening.h"

#include "backends/codegen/lowerings.h"
#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/words.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/modes.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/quantized/narrow_products.h"
#include "runtime/ops/spatial.h"
#include "runtime/ops/views.h"

namespace relight::cpu {
namespace {

/// Runs `contract`, a contraction of floats, so that it does not round its weights.
template <class Contract>
IValue without_rounding(Contract contract) {
  Modes exact = Modes::current();
  exact.precision = Precision::Float;
  const ScopedModes scope(exact);
  return contract();
}

/// Floats with the values that packing `weight` as bfloat16 would give it, so that all machines compute the same.
Tensor rounded_floats(const Tensor& weight, Workspace& workspace) {
  if (weight.dtype() == DType::BFloat16) return widen(weight);
  return cache_in(workspace)(weight, "rounded to bfloat16",
                             [](const Tensor& source) { return widen(cast(source, DType::BFloat16)); });
}

IValue in_floats(const MatmulCall& product, Workspace& workspace) {
  const auto rounded = [](const Tensor& source) { return cast(source, DType::BFloat16); };
  const Tensor& weight = product.right;
  return narrow_matmul({widen(product.left),
                        weight.dtype() == DType::BFloat16 ? weight : cache_in(workspace)(weight, "bfloat16", rounded)});
}

IValue in_floats(const ConvolutionCall& convolution, Workspace& workspace) {
  return without_rounding([&] {
    return convolve(widen(convolution.input), rounded_floats(convolution.weight, workspace), convolution.sliding);
  });
}

/// Appends zeros along `dim`.
Tensor lengthened(const Tensor& tensor, int64_t dim, int64_t more) {
  Dims pads(2 * (tensor.dim() - dim), 0);
  pads.back() = more;
  return constant_pad(tensor, pads, 0);
}

/// Calls `op` again with a depth of whole words, unless it has that. The input's depth is its dimension 1.
std::optional<IValue> with_whole_words(const Operator& op, Args args, int64_t weight_dim, Workspace& workspace) {
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();
  const int64_t more = round_up(input.size(1), per_word(input.dtype())) - input.size(1);
  if (more == 0) return std::nullopt;
  std::vector<IValue> padded(args.begin(), args.end());
  padded[0] = lengthened(input, 1, more);
  padded[1] = cache_in(workspace)(weight, fmt::format("{} deeper", more),
                                  [&](const Tensor& source) { return lengthened(source, weight_dim, more); });
  return op.call(padded);
}

/// Whether an image of a few planes fills its words better with neighbouring pixels than with channels.
bool suits_pixel_words(const ConvolutionCall& convolution) {
  const auto& [is_widening, input, weight, sliding] = convolution;
  const int64_t word = per_word(input.dtype());
  // A tap of zero that fills up a word meets a pixel outside the window, which must not be infinite.
  if (is_floating(input.dtype()) && weight.size(-1) % word != 0) return false;
  return input.dim() <= 4 && input.stride(-1) == 1 && input.size(1) % word != 0 && sliding.groups == 1 &&
         sliding.dilation.back() == 1 &&
         input.size(1) * round_up(weight.size(-1), word) <= round_up(input.size(1), word) * weight.size(-1);
}

/// The same convolution with one more dimension. The pixels of a word are its channels, and the planes its depth.
Tensor with_pixel_words(const ConvolutionCall& convolution, Workspace& workspace) {
  auto [is_widening, input, weight, sliding] = convolution;
  const int64_t word = per_word(input.dtype());
  const int64_t more = round_up(weight.size(-1), word) - weight.size(-1);
  sliding.pad_after.back() += more;
  const Tensor padded = sliding.padded(input);
  const auto words_of = [&](const Tensor& planes, int64_t step) {
    return movedim(unfold(contiguous(planes), -1, word, step), -1, 1);
  };
  const Tensor filters = cache_in(workspace)(
      weight, fmt::format("words of {} pixels", word),
      [&](const Tensor& source) { return clone(words_of(lengthened(source, source.dim() - 1, more), word)); });
  sliding.dilation.back() = word;
  for (Dims* setting : {&sliding.stride, &sliding.dilation}) setting->insert(setting->begin(), 1);
  return squeeze(widening_convolution(words_of(padded, 1), filters, sliding.without_padding()), {2});
}

/// Winograd's algorithm in floats saves more than bfloat16 does, unless the image is small.
bool prefers_floats(const ConvolutionCall& convolution) {
  constexpr int64_t least_pixels = 144;
  const auto& [is_widening, input, weight, sliding] = convolution;
  return last_sizes(weight, weight.dim() - 2) == Dims{3, 3} && sliding.stride == Dims{1, 1} &&
         sliding.dilation == Dims{1, 1} && input.numel() / input.size(1) >= least_pixels;
}

std::optional<IValue> lower_convolution(const Operator& op, Args args, const Context& context) {
  const ConvolutionCall convolution = *ConvolutionCall::of({op, args});
  const auto& [is_widening, input, weight, sliding] = convolution;
  const bool takes_strips = suits_strips(weight.sizes(), sliding, input.dtype());
  const bool splits_words = sliding.groups > 1 && weight.size(1) % per_word(input.dtype()) != 0;
  if (input.dtype() == DType::BFloat16 &&
      (!context.machine.multiplies_bfloat16 || takes_strips || splits_words || prefers_floats(convolution)))
    return in_floats(convolution, context.workspace);
  if (input.numel() / input.size(1) > most_pixels) return op.body(args);
  if (takes_strips) return std::nullopt;
  if (splits_words) return op.body(args);

  if (takes_any_layout(weight.sizes(), sliding)) {
    if (suits_pixel_words(convolution)) return with_pixel_words(convolution, context.workspace);
    if (sliding.is_padded()) return widening_convolution(sliding.padded(input), weight, sliding.without_padding());
  }
  return with_whole_words(op, args, 1, context.workspace);
}

std::optional<IValue> lower_product(const Operator& op, Args args, const Context& context) {
  const MatmulCall product = *MatmulCall::of({op, args});
  if (op.is(Primitive::Int8Matmul)) return multiply_as_int8(product.left, product.right, cache_in(context.workspace));
  if (product.left.dim() != 2) return op.body(args);
  if (product.left.dtype() == DType::BFloat16 && !context.machine.multiplies_bfloat16)
    return in_floats(product, context.workspace);
  return with_whole_words(op, args, 0, context.workspace);
}

}  // namespace

bool is_widening(const Operator& op) {
  return op.is(Primitive::WideningMatmul) || op.is(Primitive::WideningConvolution) || op.is(Primitive::Int8Matmul);
}

std::optional<IValue> lower_widening(const Operator& op, Args args, const Context& context) {
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();
  if (op.shape_rule(args).to_tensor().numel() == 0 || input.numel() == 0 || !weight.has_data()) return op.body(args);
  if (input.dtype() == DType::Char) return op.body(args);  // The machine multiplies unsigned bytes by signed ones.
  return op.is(Primitive::WideningConvolution) ? lower_convolution(op, args, context)
                                               : lower_product(op, args, context);
}

std::optional<IValue> lower_bfloat16(const Operator& op, Args args, const Context& context) {
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();
  if (input.dtype() != DType::BFloat16 || !weight.has_data() || !context.machine.multiplies_bfloat16)
    return std::nullopt;
  if (op.is(Primitive::Matmul)) return cast(widening_matmul(input, weight), DType::BFloat16);
  const std::optional<ConvolutionCall> convolution = ConvolutionCall::of({op, args});
  if (!convolution) return std::nullopt;
  return cast(widening_convolution(input, weight, convolution->sliding), DType::BFloat16);
}

}  // namespace relight::cpu
