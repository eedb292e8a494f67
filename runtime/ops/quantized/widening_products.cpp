#include "runtime/ops/quantized/widening_products.h"

#include <limits>

#include "runtime/dispatch/library.h"
#include "runtime/ops/quantized/quantization.h"
#include "runtime/ops/spatial.h"

namespace relight {
namespace {

/// What the contraction `plain` would give on the first two arguments, as their sums.
Tensor widened_shape(const Operator& plain, Args args) {
  const Tensor& input = args[0].to_tensor();
  const Tensor& weight = args[1].to_tensor();
  const bool are_integers = input.dtype() == DType::Byte && weight.dtype() == DType::Char;
  check(are_integers || (input.dtype() == DType::BFloat16 && is_floating(weight.dtype())),
        "{} cannot be multiplied by {}", input, weight);
  std::vector<IValue> floats(args.begin(), args.end());
  floats[0] = Tensor::meta(DType::Float, input.sizes());
  floats[1] = Tensor::meta(DType::Float, weight.sizes());
  return Tensor::meta(sum_type(input.dtype()), plain.shape_rule(floats).to_tensor().geometry());
}

Tensor product_shape(Args args) {
  static const Operator& plain = find_operator("relight::matmul");
  return widened_shape(plain, args);
}

Tensor convolution_shape(Args args) {
  static const Operator& plain = find_operator("relight::convolution");
  return widened_shape(plain, args);
}

/// In a type whose products are exact.
Tensor exact(const Tensor& operand) {
  return is_integral(operand.dtype()) ? cast(operand, DType::Double) : widen(cast(operand, DType::BFloat16));
}

Tensor product_reference(const Tensor& a, const Tensor& b) {
  return cast(matmul(exact(a), exact(b)), sum_type(a.dtype()));
}

Tensor convolution_reference(const Tensor& input, const Tensor& weight, const Dims& stride, const Dims& before,
                             const Dims& after, const Dims& dilation, int64_t groups, int64_t fill) {
  const Dims none(stride.size(), 0);
  const Tensor padded = constant_pad(exact(input), pad_list(before, after), fill);
  return cast(call<"relight::convolution">(padded, exact(weight), stride, none, none, dilation, groups),
              sum_type(input.dtype()));
}

/// The scales with which the largest elements along `dim` become 127.
Tensor symmetric_scales(const Tensor& matrix, int64_t dim) {
  return call<"aten::clamp_min">(amax(call<"aten::abs">(matrix), {dim}) / INT8_MAX, std::numeric_limits<float>::min());
}

const Family family("widening_products", [](Library& library) {
  library.contraction("relight::widening_matmul(Tensor a, Tensor b) -> Tensor", product_shape, product_reference);
  library.contraction(
      "relight::widening_convolution(Tensor input, Tensor weight, int[] stride, int[] pad_before, int[] pad_after, "
      "int[] dilation, int groups, int fill) -> Tensor",
      convolution_shape, convolution_reference);
  library.contraction(
      "relight::int8_matmul(Tensor a, Tensor b) -> Tensor",
      [](Args args) { return find_operator("relight::matmul").shape_rule(args); },
      [](const Tensor& a, const Tensor& b) {
        return multiply_as_int8(
            a, b, [](const auto& source, const auto& /*format*/, const auto& make) { return make(source); });
      });
});

}  // namespace

Tensor multiply_as_int8(const Tensor& a, const Tensor& b, const WeightCache& cache) {
  constexpr int64_t middle = 128;  // The machine multiplies unsigned bytes by signed ones.
  const Tensor column_scales =
      cache(b, "int8 scales", [](const Tensor& weight) { return symmetric_scales(weight, 0); });
  const Tensor columns =
      cache(b, "int8", [&](const Tensor& weight) { return saturate(weight / column_scales, QuantizedType::QInt8, 0); });
  const Tensor excess =
      cache(columns, "int8 excess", [&](const Tensor& bytes) { return sum(cast(bytes, DType::Int), {0}) * middle; });
  const Tensor row_scales = symmetric_scales(a, 1);
  const Tensor rows = saturate(a * (1 / row_scales), QuantizedType::QUInt8, middle);
  return cast(call<"relight::widening_matmul">(rows, columns) - excess, DType::Float) * column_scales * row_scales;
}

}  // namespace relight
