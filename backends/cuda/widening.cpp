#include "backends/cuda/widening.h"

#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/nn/convolution.h"
#include "runtime/ops/quantized/widening_products.h"
#include "runtime/ops/spatial.h"
#include "runtime/ops/views.h"

namespace relight::cuda {
namespace {

/// The library needs multiples of four. Tensor cores are fastest if each row of bytes is also aligned.
constexpr int64_t depth_multiple = 16;
constexpr int64_t column_multiple = 4;
/// An unsigned byte less this is a signed one.
constexpr int64_t middle = 128;

/// Converts a weight once if it is known, and else in each call.
WeightCache for_any_weight(const WeightCache& cache) {
  return [&cache](const Tensor& source, const std::string& format, const WeightConverter& convert) {
    return source.has_data() && !source.is_variable() ? cache(source, format, convert) : convert(source);
  };
}

Tensor turned(const Tensor& matrices) { return transpose(matrices, -1, -2); }

/// The library multiplies only signed bytes, so the middle of the range is taken out, and its share added to the sums.
Tensor as_signed_product(const MatmulCall& product, const WeightCache& cache) {
  const Tensor share = cache(product.right, "share of the middle",
                             [](const Tensor& weight) { return sum(cast(weight, DType::Int), {-2}) * middle; });
  return widening_matmul(cast(cast(product.left, DType::Int) - middle, DType::Char), product.right) + share;
}

std::optional<IValue> lower_signed_product(const MatmulCall& product, const WeightCache& cache) {
  const auto& [primitive, left, right] = product;
  const int64_t more_depth = round_up(right.size(-2), depth_multiple) - right.size(-2);
  const int64_t more_columns = round_up(right.size(-1), column_multiple) - right.size(-1);
  if (more_depth == 0 && more_columns == 0 && (!right.has_data() || turned(right).is_contiguous())) return std::nullopt;
  const Tensor columns = cache(right, "columns of whole words", [&](const Tensor& weight) {
    return packed(constant_pad(turned(weight), {0, more_depth, 0, more_columns}, 0));
  });
  const Tensor rows = more_depth == 0 ? left : constant_pad(left, {0, more_depth}, 0);
  return packed(narrow(widening_matmul(rows, turned(columns)), -1, 0, right.size(-1)));
}

std::optional<IValue> lower_product(const MatmulCall& product, const WeightCache& cache) {
  const auto& [primitive, left, right] = product;
  if (primitive == Primitive::Int8Matmul) return multiply_as_int8(left, right, cache);
  if (left.dtype() == DType::Byte) return as_signed_product(product, cache);
  if (left.dtype() == DType::Char) return lower_signed_product(product, cache);
  if (right.dtype() == DType::BFloat16) return std::nullopt;
  return widening_matmul(left,
                         cache(right, "bfloat16", [](const Tensor& weight) { return cast(weight, DType::BFloat16); }));
}

Tensor as_product(const ConvolutionCall& convolution, const WeightCache& cache) {
  const auto& [is_widening, input, weight, sliding] = convolution;
  const int64_t groups = sliding.groups;
  const Tensor filters = cache(weight, fmt::format("{} groups of filters", groups), [&](const Tensor& source) {
    return copy_reshaped(movedim(source, 1, -1), {groups, source.size(0) / groups, -1});
  });
  // From [batch, channels, pixels..., taps...] to [groups, batch, pixels..., taps..., channels of a group].
  const Tensor windows = movedim(
      movedim(unflatten(convolution_windows(input, weight, sliding), 1, {groups, weight.size(1)}), 2, -1), 1, 0);
  Dims sizes(windows.sizes().begin() + 1, windows.sizes().begin() + sliding.rank() + 2);
  const Tensor sums = widening_matmul(reshape(windows, {groups, numel(sizes), filters.size(2)}), turned(filters));
  sizes.push_back(weight.size(0));
  return movedim(view(packed(transpose(sums, 0, 1)), sizes), -1, 1);
}

}  // namespace

std::optional<IValue> lower_widening(const Operator& op, Args args, const WeightCache& cache) {
  op.shape_rule(args);
  if (const auto convolution = ConvolutionCall::of({op, args})) return as_product(*convolution, for_any_weight(cache));
  return lower_product(*MatmulCall::of({op, args}), for_any_weight(cache));
}

}  // namespace relight::cuda
