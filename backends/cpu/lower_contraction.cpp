#include "backends/cpu/lower_contraction.h"

#include <algorithm>

#include "backends/codegen/lowerings.h"
#include "backends/cpu/fourier/lower_fourier.h"
#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/narrowing.h"
#include "backends/cpu/widening.h"
#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/nn/attention_parts.h"

namespace relight::cpu {
namespace {

bool have_elements(Args args) {
  bool have = true;
  for_each_tensor(args, [&](const Tensor& tensor) { have = have && tensor.numel() > 0; });
  return have;
}

/// Whether the kernels can take a contraction's tensors.
bool suit_tiles(Args args) { return has_tiles(args[0].to_tensor().dtype()) && have_elements(args); }

/// Tiles have their lanes along the filters. So few that most lanes would idle, as in a blur or a gradient of a
/// picture, are better served by loops whose lanes run along the pixels. Constant filters of all groups can share a
/// vector.
bool has_few_filters(const ConvolutionCall& convolution, int lanes) {
  constexpr int64_t lanes_per_filter = 4;
  const auto& [is_widening, input, weight, sliding] = convolution;
  const int64_t filters = weight.size(0).hint() / (weight.has_data() ? 1 : sliding.groups);
  return filters * lanes_per_filter <= lanes && weight.size(1).hint() <= few_channels &&
         (sliding.stride.back() == 1 || !weight.has_data());
}

std::optional<IValue> lower_convolution(const Operator& op, Args args, int lanes) {
  const ConvolutionCall convolution = *ConvolutionCall::of({op, args});
  const auto& [is_widening, input, weight, sliding] = convolution;
  if (has_few_filters(convolution, lanes)) return convolve_as_sum(convolution);
  if (!weight.has_data() || input.numel() / input.size(1) > most_pixels)
    return convolve_as_product(convolution, weight.size(1).hint() > few_channels);
  if (!takes_any_layout(weight.sizes(), sliding) || !sliding.is_padded()) return std::nullopt;
  return lower_padding(convolution);
}

/// A long batch of tiny products, as an einsum over a graph's edges gives, would fill no tile, and nor would a
/// single computed column. As loops they also fuse.
std::optional<IValue> lower_product(const MatmulCall& product) {
  constexpr int64_t least_batch = 64;
  constexpr int64_t tiny = 9;
  const auto& [primitive, a, b] = product;
  std::array sides{a.size(-2), a.size(-1), b.size(-1)};
  std::ranges::sort(sides, {}, &Size::hint);
  const int64_t batch = a.numel().hint() / (a.size(-2).hint() * a.size(-1).hint());
  const bool is_dot = !b.has_data() && is_same(b.size(-1), 1) && is_same(a.stride(-1), 1) && is_same(b.stride(-2), 1);
  if (!is_dot && (batch < least_batch || !assume_below(sides[1], tiny + 1) || !assume_below(sides[0], tiny + 1)))
    return std::nullopt;
  return squeeze(sum(unsqueeze(a, -1) * unsqueeze(b, -3), {-2}), {-2});
}

/// With this many keys in a part, joining the parts costs little beside computing them.
int64_t parts_for(int64_t keys) {
  constexpr int64_t most_keys = 128;
  return std::max<int64_t>(ceil_div(keys, most_keys), 2);  // A single part would change what broadcasts.
}

/// Few queries do not repay packing many keys, and give the threads too little to share.
std::optional<IValue> lower_attention(const AttentionCall& attention) {
  constexpr int64_t most_queries = 8;
  constexpr int64_t least_keys = 64;
  const Size queries = attention.query.size(-2);
  const Size keys = attention.key.size(-2);
  // A cache that is short now will grow.
  const bool is_long = keys.hint() >= least_keys || (keys.is_variable() && !queries.is_variable());
  const bool has_dense_rows = is_same(attention.key.stride(-1), 1) && is_same(attention.value.stride(-1), 1);
  if (!is_long || !has_dense_rows || !assume_below(queries, most_queries + 1)) return std::nullopt;
  return attend_in_parts(attention, computed<parts_for>(keys));
}

std::optional<IValue> lower_scatter(const Operator& op, Args args) {
  const std::optional<ScatterCall> scatter = ScatterCall::of({op, args});
  if (!scatter || scatter->indices.empty() || !has_scatters(scatter->self.dtype()) || !have_elements(args))
    return std::nullopt;
  return scatter_as_rows(scatter->self, scatter->indices, scatter->source, scatter->combine, scatter->wraps);
}

}  // namespace

std::optional<IValue> lower_contraction(const Operator& contraction, Args args, const WeightTypes& weight_types,
                                        const Context& context) {
  if (contraction.kind == OperatorKind::Scatter) return lower_scatter(contraction, args);
  if (const auto transform = FourierCall::of({contraction, args})) return lower_fourier(*transform, context);
  if (is_widening(contraction)) return lower_widening(contraction, args, context);
  if (auto lowered = lower_narrow_weights(contraction, args, weight_types, context)) return lowered;
  if (std::optional<IValue> lowered = lower_bfloat16(contraction, args, context)) return lowered;
  const DType dtype = args[0].to_tensor().dtype();
  if (is_floating(dtype) && !has_tiles(dtype)) return lower_as_floats(contraction, args);
  if (is_complex(dtype) && contraction.is(Primitive::Matmul))
    return lower_complex_product(*MatmulCall::of({contraction, args}), context.workspace);
  if (!suit_tiles(args)) return contraction.body ? std::optional(contraction.body(args)) : std::nullopt;
  switch (contraction.traits.primitive) {
    case Primitive::Matmul: return lower_product(*MatmulCall::of({contraction, args}));
    case Primitive::Convolution: return lower_convolution(contraction, args, context.lanes(dtype));
    case Primitive::TransposedConvolution: return lower_transposed(contraction, args, context.workspace);
    case Primitive::Attention: return lower_attention(*AttentionCall::of({contraction, args}));
    default: return std::nullopt;
  }
}

}  // namespace relight::cpu
