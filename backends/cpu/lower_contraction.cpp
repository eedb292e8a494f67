#include "backends/cpu/lower_contraction.h"

#include <algorithm>

#include "backends/codegen/lowerings.h"
#include "backends/cpu/fourier/lower_fourier.h"
#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/narrowing.h"
#include "backends/cpu/widening.h"
#include "runtime/fallback/overlap.h"
#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/nn/attention_parts.h"
#include "runtime/ops/nn/fused_attention.h"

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

/// Estimates one product in tiles, which must be set up, and whose result passes through memory.
int64_t cycles_in_tiles(int64_t rows, int64_t depth, int64_t columns, int64_t lanes) {
  constexpr int64_t cycles_to_start = 200;
  constexpr int64_t cycles_to_store = 16;
  constexpr int64_t least_rows = 3;  // With fewer, a tile waits for its panel.
  return cycles_to_start +
         (ceil_div(columns, lanes) * ((std::max(rows, least_rows) * depth / 2) + (rows * cycles_to_store)));
}

/// Estimates one product as a loop nest that makes `sums` sums of `steps` vectors each. Along its lanes, `gathers` of
/// the two operands are strided.
int64_t cycles_in_loops(int64_t sums, int64_t steps, int64_t gathers) {
  constexpr int64_t cycles_per_step = 3;
  constexpr int64_t cycles_per_gather = 20;
  constexpr int64_t cycles_per_sum = 18;
  return sums * ((steps * (cycles_per_step + (gathers * cycles_per_gather))) + cycles_per_sum);
}

/// Whether a loop nest is faster than tiles, with its lanes along the columns, the rows or the depth.
bool suits_loops(const MatmulCall& product, int64_t lanes) {
  const auto& [primitive, a, b] = product;
  const Size rows = a.size(-2);
  const Size depth = a.size(-1);
  const Size columns = b.size(-1);
  const auto gathers = [](const Tensor& operand, int64_t dim) { return operand.stride(dim).hint() > 1 ? 1 : 0; };
  const std::array nests{
      computed<cycles_in_loops>(rows * ceil_div(columns, lanes), depth, gathers(b, -1)),
      computed<cycles_in_loops>(ceil_div(rows, lanes) * columns, depth, gathers(a, -2)),
      computed<cycles_in_loops>(rows * columns, ceil_div(depth, lanes), gathers(a, -1) + gathers(b, -2))};
  // Tiles need a copy of rows that are not contiguous.
  const Size copying = rows * depth * gathers(a, -1);
  return assume_below(std::ranges::min(nests, {}, &Size::hint),
                      computed<cycles_in_tiles>(rows, depth, columns, lanes) + copying);
}

/// Small products, as an einsum over a graph's edges gives, may be faster as loops, and so is a single computed column.
std::optional<IValue> lower_product(const MatmulCall& product, int lanes) {
  constexpr int64_t least_batch = 64;  // Fewer do not repay a routine of their own.
  const auto& [primitive, a, b] = product;
  const int64_t batch = a.numel().hint() / (a.size(-2).hint() * a.size(-1).hint());
  const bool is_dot = !b.has_data() && is_same(b.size(-1), 1) && is_same(a.stride(-1), 1) && is_same(b.stride(-2), 1);
  if (!is_dot && (batch < least_batch || !suits_loops(product, lanes))) return std::nullopt;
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

/// Keys and values that several heads share are widened once.
Tensor lower_fused_attention(const Operator& op, Args args) {
  const auto widen_once = [](const Tensor& stored) {
    return has_tiles(stored.dtype()) ? stored : expand(widen(without_repeats(stored)), stored.sizes());
  };
  std::vector<IValue> widened;
  for (const IValue& argument : args) widened.push_back(map_tensors(argument, widen_once));
  return cast(op.body(widened).to_tensor(), args[0].to_tensor().dtype());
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
  if (FusedAttentionCall::of({contraction, args})) return lower_fused_attention(contraction, args);
  if (is_widening(contraction)) return lower_widening(contraction, args, context);
  if (auto lowered = lower_narrow_weights(contraction, args, weight_types, context)) return lowered;
  if (std::optional<IValue> lowered = lower_bfloat16(contraction, args, context)) return lowered;
  const DType dtype = args[0].to_tensor().dtype();
  if (is_floating(dtype) && !has_tiles(dtype)) return lower_as_floats(contraction, args);
  if (is_complex(dtype) && has_tiles(real_type(dtype)) && contraction.is(Primitive::Matmul))
    return lower_complex_product(*MatmulCall::of({contraction, args}), context.workspace);
  if (!suit_tiles(args)) return contraction.body ? std::optional(contraction.body(args)) : std::nullopt;
  switch (contraction.traits.primitive) {
    case Primitive::Matmul: return lower_product(*MatmulCall::of({contraction, args}), context.lanes(dtype));
    case Primitive::Convolution: return lower_convolution(contraction, args, context.lanes(dtype));
    case Primitive::TransposedConvolution: return lower_transposed(contraction, args, context.workspace);
    case Primitive::Attention: return lower_attention(*AttentionCall::of({contraction, args}));
    default: return std::nullopt;
  }
}

}  // namespace relight::cpu
