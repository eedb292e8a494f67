#include "backends/cpu/widening.h"

#include "backends/codegen/lowerings.h"
#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/convolution.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/modes.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/spatial.h"
#include "runtime/ops/views.h"

namespace relight::cpu {
namespace {

const Symbol matmul_symbol("relight::widening_matmul");
const Symbol convolution_symbol("relight::widening_convolution");
const Symbol int8_symbol("relight::int8_matmul");

/// The same contraction in floats, which need not round the weights.
IValue in_floats(const Operator& op, Args args) {
  Modes exact = Modes::current();
  exact.precision = Precision::Float;
  const ScopedModes scope(exact);
  const Tensor input = widen(args[0].to_tensor());
  const Tensor weight = widen(args[1].to_tensor());
  if (op.schema.name == matmul_symbol) return matmul(input, weight);
  return call<"relight::convolution">(input, weight, args[2], args[3], args[4], args[5], args[6]);
}

/// Zeros after the end of `dim`.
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
bool suits_pixel_words(Args convolution) {
  const Tensor& input = convolution[0].to_tensor();
  const Tensor& weight = convolution[1].to_tensor();
  const int64_t word = per_word(input.dtype());
  // A tap of zero that fills up a word meets a pixel outside the window, which must not be infinite.
  if (is_floating(input.dtype()) && weight.size(-1) % word != 0) return false;
  return input.dim() <= 4 && input.stride(-1) == 1 && input.size(1) % word != 0 && convolution[6].to_int() == 1 &&
         convolution[5].to_dims().back() == 1 &&
         input.size(1) * round_up(weight.size(-1), word) <= round_up(input.size(1), word) * weight.size(-1);
}

/// The same convolution with one more dimension. The pixels of a word are its channels, and the planes its depth.
Tensor with_pixel_words(Args convolution, Workspace& workspace) {
  const Tensor& input = convolution[0].to_tensor();
  const Tensor& weight = convolution[1].to_tensor();
  const int64_t word = per_word(input.dtype());
  const int64_t more = round_up(weight.size(-1), word) - weight.size(-1);
  Dims after = convolution[4].to_dims();
  after.back() += more;
  const Tensor padded = constant_pad(input, pad_list(convolution[3].to_dims(), after), convolution[7].to_int());
  const auto words_of = [&](const Tensor& planes, int64_t step) {
    return movedim(unfold(contiguous(planes), -1, word, step), -1, 1);
  };
  const Tensor filters = cache_in(workspace)(
      weight, fmt::format("words of {} pixels", word),
      [&](const Tensor& source) { return clone(words_of(lengthened(source, source.dim() - 1, more), word)); });
  Dims stride = convolution[2].to_dims();
  Dims dilation = convolution[5].to_dims();
  dilation.back() = word;
  for (Dims* setting : {&stride, &dilation}) setting->insert(setting->begin(), 1);
  const Dims none(stride.size(), 0);
  return squeeze(
      call<"relight::widening_convolution">(words_of(padded, 1), filters, stride, none, none, dilation, 1, 0), {2});
}

/// Winograd's algorithm in floats saves more than bfloat16 does, unless the image is small.
bool prefers_floats(Args convolution) {
  constexpr int64_t least_pixels = 144;
  const Tensor& input = convolution[0].to_tensor();
  const Tensor& weight = convolution[1].to_tensor();
  return last_sizes(weight, weight.dim() - 2) == Dims{3, 3} && convolution[2].to_dims() == Dims{1, 1} &&
         convolution[5].to_dims() == Dims{1, 1} && input.numel() / input.size(1) >= least_pixels;
}

std::optional<IValue> lower_convolution(const Operator& op, Args args, Workspace& workspace) {
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();
  const int64_t groups = args[6].to_int();
  const bool is_depthwise = suits_depthwise(weight.sizes(), groups, args[2].to_dims(), args[5].to_dims());
  const bool splits_words = groups > 1 && weight.size(1) % per_word(input.dtype()) != 0;
  if (input.dtype() == DType::BFloat16 && (is_depthwise || splits_words || prefers_floats(args)))
    return in_floats(op, args);
  if (input.numel() / input.size(1) > most_pixels) return op.body(args);
  if (is_depthwise) return std::nullopt;
  if (splits_words) return op.body(args);
  if (takes_any_layout(args) && suits_pixel_words(args)) return with_pixel_words(args, workspace);

  const Dims pads = pad_list(args[3].to_dims(), args[4].to_dims());
  const Dims none(pads.size() / 2, 0);
  if (!takes_any_layout(args) || pads == pad_list(none, none)) return with_whole_words(op, args, 1, workspace);
  return call<"relight::widening_convolution">(constant_pad(input, pads, args[7].to_int()), weight, args[2], none, none,
                                               args[5], groups, 0);
}

}  // namespace

bool is_widening(const Operator& op) {
  return op.schema.name == matmul_symbol || op.schema.name == convolution_symbol || op.schema.name == int8_symbol;
}

std::optional<IValue> lower_widening(const Operator& op, Args args, const Context& context) {
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();
  if (op.shape_rule(args).to_tensor().numel() == 0 || input.numel() == 0 || !weight.has_data()) return op.body(args);
  if (op.schema.name == int8_symbol) return multiply_as_int8(input, weight, cache_in(context.workspace));
  if (input.dtype() == DType::BFloat16 && !context.machine.multiplies_bfloat16) return in_floats(op, args);
  if (op.schema.name == convolution_symbol) return lower_convolution(op, args, context.workspace);
  if (input.dim() != 2) return op.body(args);
  return with_whole_words(op, args, 0, context.workspace);
}

std::optional<IValue> lower_bfloat16(const Operator& op, Args args, const Context& context) {
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();
  if (input.dtype() != DType::BFloat16 || !weight.has_data() || !context.machine.multiplies_bfloat16)
    return std::nullopt;
  if (op.schema.name == Symbol("relight::matmul"))
    return cast(call<"relight::widening_matmul">(input, weight), DType::BFloat16);
  if (op.schema.name != Symbol("relight::convolution")) return std::nullopt;
  return cast(call<"relight::widening_convolution">(input, weight, args[2], args[3], args[4], args[5], args[6], 0),
              DType::BFloat16);
}

}  // namespace relight::cpu
