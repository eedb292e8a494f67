#include "runtime/ops/quantized/widening_products.h"

#include <limits>

#include "runtime/dispatch/library.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/quantized/quantization.h"

namespace relight {
namespace {

/// Checks the types of the operands. `plain_shape` is the shape rule of the same contraction of floats.
template <class ShapeRule>
Tensor widened_shape(const Tensor& input, const Tensor& weight, ShapeRule plain_shape) {
  const bool are_integers =
      (input.dtype() == DType::Byte || input.dtype() == DType::Char) && weight.dtype() == DType::Char;
  check(are_integers || (input.dtype() == DType::BFloat16 && is_floating(weight.dtype())),
        "{} cannot be multiplied by {}", input, weight);
  const Tensor plain =
      plain_shape(Tensor::meta(DType::Float, input.sizes()), Tensor::meta(DType::Float, weight.sizes()));
  return Tensor::meta(sum_type(input.dtype()), plain.geometry());
}

Tensor widened_product_shape(const Tensor& a, const Tensor& b) { return widened_shape(a, b, product_shape); }

ConvolutionCall convolution_call(Args args) {
  return *ConvolutionCall::of({operator_for(Primitive::WideningConvolution), args});
}

IValue widened_convolution_shape(Args args) {
  const ConvolutionCall convolution = convolution_call(args);
  return widened_shape(convolution.input, convolution.weight, [&](const Tensor& input, const Tensor& weight) {
    return convolution_shape(input, weight, convolution.sliding);
  });
}

/// Returns `operand` in a type whose products are exact.
Tensor exact(const Tensor& operand) {
  return is_integral(operand.dtype()) ? cast(operand, DType::Double) : widen(cast(operand, DType::BFloat16));
}

Tensor product_reference(const Tensor& a, const Tensor& b) {
  return cast(matmul(exact(a), exact(b)), sum_type(a.dtype()));
}

IValue convolution_reference(Args args) {
  const auto [is_widening, input, weight, sliding] = convolution_call(args);
  return cast(convolve(sliding.padded(exact(input)), exact(weight), sliding.without_padding()),
              sum_type(input.dtype()));
}

/// The scales with which the largest elements along `dim` become 127.
Tensor symmetric_scales(const Tensor& matrix, int64_t dim) {
  return call<"aten::clamp_min">(amax(call<"aten::abs">(matrix), {dim}) / INT8_MAX, std::numeric_limits<float>::min());
}

const Family family("widening_products", [](Library& library) {
  library
      .contraction("relight::widening_matmul(Tensor a, Tensor b) -> Tensor", widened_product_shape, product_reference)
      .batched(BatchForm::RowsOfFirst)
      .is(Primitive::WideningMatmul)
      .computes(Products::Matrix);
  library
      .contraction(
          "relight::widening_convolution(Tensor input, Tensor weight, int[] stride, int[] pad_before, int[] pad_after, "
          "int[] dilation, int groups, int fill) -> Tensor",
          widened_convolution_shape, convolution_reference)
      .batched(BatchForm::RowsOfFirst)
      .is(Primitive::WideningConvolution)
      .computes(Products::Convolution);
  library
      .contraction("relight::int8_matmul(Tensor a, Tensor b) -> Tensor", product_shape,
                   [](const Tensor& a, const Tensor& b) {
                     return multiply_as_int8(a, b, [](const auto& source, const auto& /*format*/, const auto& make) {
                       return make(source);
                     });
                   })
      .batched(BatchForm::RowsOfFirst)
      .is(Primitive::Int8Matmul)
      .computes(Products::Matrix);
});

}  // namespace

bool is_worth_rounding(const Tensor& weight, int64_t depth, int64_t columns) {
  constexpr int64_t least_depth = 32;
  constexpr int64_t least_columns = 16;
  return weight.storage()->is_frozen && depth >= least_depth && columns >= least_columns;
}

Tensor widening_matmul(const Tensor& left, const Tensor& right) {
  return call<"relight::widening_matmul">(left, right);
}

Tensor widening_convolution(const Tensor& input, const Tensor& weight, const Sliding& sliding) {
  const auto& [stride, before, after, dilation, groups, fill] = sliding;
  return call<"relight::widening_convolution">(input, weight, stride, before, after, dilation, groups, fill);
}

Tensor int8_matmul(const Tensor& left, const Tensor& right) { return call<"relight::int8_matmul">(left, right); }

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
  return cast(widening_matmul(rows, columns) - excess, DType::Float) * column_scales * row_scales;
}

}  // namespace relight
