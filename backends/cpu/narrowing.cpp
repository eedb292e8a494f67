#include "backends/cpu/narrowing.h"

#include "backends/codegen/lowerings.h"
#include "backends/cpu/kernels/narrow_panels.h"
#include "backends/cpu/weight_rounding.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/quantized/narrow_products.h"
#include "runtime/ops/quantized/widening_products.h"

namespace relight::cpu {
namespace {

bool has_float_weights(const MatmulCall& product) {
  const Tensor& weight = product.right;
  return product.is_plain() && compute_type(weight.dtype()) == DType::Float && weight.dim() == 2 && weight.has_data();
}

std::optional<IValue> lower_plain(const MatmulCall& product, const WeightTypes& types, const Context& context) {
  const auto& [primitive, left, weight] = product;
  const DType dtype = weight.dtype();
  if (!has_float_weights(product)) return std::nullopt;
  if (is_rounded(product, types))
    return cast(rounded_matmul(with_rounded_weights(widen(left), weight, types.of(weight), context)), dtype);
  const bool has_own_tile = dtype == DType::Float || (dtype == DType::BFloat16 && context.machine.multiplies_bfloat16);
  if (has_own_tile) return std::nullopt;
  return cast(narrow_matmul({widen(left), weight}), dtype);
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
