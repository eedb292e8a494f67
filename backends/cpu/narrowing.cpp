#include "backends/cpu/narrowing.h"

#include <algorithm>
#include <bit>
#include <span>

#include "backends/codegen/lowerings.h"
#include "backends/cpu/kernels/narrow_panels.h"
#include "backends/cpu/weight_rounding.h"
#include "ir/types/dtype_traits.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/quantized/narrow_products.h"
#include "runtime/ops/quantized/widening_products.h"

namespace relight::cpu {
namespace {

bool has_float_weights(const MatmulCall& product) {
  const Tensor& weight = product.right;
  return product.is_plain() && compute_type(weight.dtype()) == DType::Float && !is_float8(weight.dtype()) &&
         weight.dim() == 2 && weight.has_data();
}

/// A BFloat16 is a Float without its low bits.
constexpr int low_bits = 16;

/// Whether the low bits are zero in all of the dense `floats`.
Tensor fits_bfloat16(const Tensor& floats) {
  const auto fits = [](float number) { return std::bit_cast<uint32_t>(number) << low_bits == 0; };
  return Tensor::scalar(std::ranges::all_of(std::span(floats.data<float>(), floats.numel()), fits), DType::Bool);
}

Tensor without_low_bits(const Tensor& floats) {
  const Tensor bits = Tensor::empty(DType::BFloat16, Dims{floats.numel()});
  std::ranges::transform(std::span(floats.data<float>(), floats.numel()), bits.data<uint16_t>(),
                         [](float number) { return std::bit_cast<uint32_t>(number) >> low_bits; });
  return bits.view({floats.sizes(), floats.strides()});
}

/// A large Float `weight` as BFloat16, which then stands in for it, if that loses nothing. Checkpoints of that type are
/// often run as floats. Returns `weight` otherwise.
Tensor narrowed_without_loss(const Tensor& weight, Workspace& workspace) {
  constexpr int64_t least_elements = 1 << 18;  // Smaller weights stay in the cache, where decoding them gains nothing.
  if (weight.dtype() != DType::Float || !weight.storage()->is_frozen || weight.is_variable()) return weight;
  const int64_t count = weight.numel();
  if (count < least_elements || !weight.geometry().is_dense()) return weight;
  const WeightCache cache = cache_in(workspace);
  if (!*cache(weight, "fits bfloat16", fits_bfloat16).data<bool>()) return weight;

  Tensor halves = cache(weight, "bfloat16 without loss", without_low_bits);
  const auto restore = [halves, count](std::byte* first) {
    const Tensor bits = halves.peeked();
    std::ranges::transform(std::span(bits.data<uint16_t>(), count), reinterpret_cast<float*>(first),
                           from_bfloat16_bits);
  };
  weight.storage()->stow(weight.offset() * size_of(DType::Float), count * size_of(DType::Float), restore);
  return halves;
}

std::optional<IValue> lower_plain(const MatmulCall& product, const WeightTypes& types, const Context& context) {
  if (!has_float_weights(product)) return std::nullopt;
  const auto& [primitive, left, weight] = product;
  const DType dtype = weight.dtype();
  if (is_rounded(product, types))
    return cast(rounded_matmul(with_rounded_weights(widen(left), weight, types.of(weight), context)), dtype);
  const Tensor stored = narrowed_without_loss(weight, context.workspace);
  const bool has_own_tile =
      stored.dtype() == DType::Float || (dtype == DType::BFloat16 && context.machine.multiplies_bfloat16);
  if (has_own_tile) return std::nullopt;
  return cast(narrow_matmul({widen(left), stored}), dtype);
}

bool suits_kernel(const NarrowMatmulCall& product) {
  const auto& [left, right, ranges, group, block] = product;
  if (left.dtype() != DType::Float || !right.has_data() || right.numel() == 0) return false;
  return !ranges.defined() ||
         (ranges.has_data() && compute_type(ranges.dtype()) == DType::Float && group % NarrowPanels::round_depth == 0);
}

}  // namespace

bool is_rounded(const MatmulCall& product, const WeightTypes& types) {
  const Tensor& weight = product.right;
  return has_float_weights(product) && types.of(weight) != WeightType::Unchanged &&
         is_worth_rounding(weight, weight.size(0), weight.size(1));
}

std::optional<IValue> lower_narrow_weights(const Operator& op, Args args, const WeightTypes& types,
                                           const Context& context) {
  if (op.is(Primitive::Matmul)) return lower_plain(*MatmulCall::of({op, args}), types, context);
  std::optional<NarrowMatmulCall> product = NarrowMatmulCall::of({op, args});
  if (!product) return std::nullopt;
  if (!suits_kernel(*product)) return op.body(args);
  const int64_t height = std::exchange(product->block, 0);
  if (height == 0) return std::nullopt;
  product->right = cache_in(context.workspace)(product->right, fmt::format("nibbles from blocks of {}", height),
                                               [&](const Tensor& right) { return nibbles_from_blocks(right, height); });
  return narrow_matmul(*product);
}

}  // namespace relight::cpu
