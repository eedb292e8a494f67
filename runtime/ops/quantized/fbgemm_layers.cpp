#include "runtime/ops/quantized/quantization.h"

/// The dynamically quantized layers of the former `torch.jit.quantized`, whose weights are plain tensors.
///
/// In PyTorch a packed weight is a tensor of bytes that holds a pointer, so a model packs it again after loading. Here
/// those bytes are the weight itself.
namespace relight {
namespace {

using Ignored = const IValue&;

Tensor as_bytes(const Tensor& weight) {
  check(weight.dim() == 2, "the weight must be a matrix, but is {}", weight);
  return call<"aten::view_copy.dtype">(weight, DType::Byte);
}

/// The nearest numbers that half precision holds, which are never infinite.
Tensor as_halves(const Tensor& weight) {
  constexpr double largest_half = 65504;
  return cast(call<"aten::clamp">(weight, -largest_half, largest_half), DType::Half);
}

/// The integers, the sum of each row less its zero points, the scale and the zero point.
IValue quantize_weight(const Tensor& weight) {
  check(weight.dim() == 2, "the weight must be a matrix, but is {}", weight);
  const Tensor quantized =
      call<"aten::quantize_per_tensor_dynamic">(contiguous(weight), static_cast<int64_t>(QuantizedType::QInt8), false);
  const Quantizer& quantizer = quantizer_of(quantized);
  const Tensor sums = squeeze(sum(cast(integers_of(quantized), DType::Int) - quantizer.zero_point, {1}), {1});
  return IValue::tuple(
      {integers_of(quantized), sums, double{static_cast<float>(quantizer.scale)}, quantizer.zero_point});
}

Tensor int8_linear(const Tensor& input, const Tensor& weight, Ignored /*packed*/, Ignored /*sums*/, double scale,
                   const Scalar& zero_point, const Tensor& bias) {
  check(weight.dim() == 2 && bias.sizes() == Dims{weight.size(0)}, "the bias {} does not fit the weight {}", bias,
        weight);
  return dynamic_linear(input, {as_quantized(weight, {QuantizedType::QInt8, scale, zero_point.to_int()}), bias}, false);
}

Tensor half_linear(const Tensor& input, const Tensor& bytes, const Tensor& bias) {
  check(bytes.dim() == 2 && bytes.dtype() == DType::Byte,
        "the weight has not been packed since the model was loaded; call the module's _unpack method");
  return linear(input, widen(call<"aten::view_copy.dtype">(bytes, DType::Half)), bias);
}

IValue packed_layer(const Tensor& weight, const Tensor& bias) {
  const auto [integers, sums, scale, zero_point] =
      unbox<std::tuple<Tensor, Tensor, double, int64_t>>(quantize_weight(fixed(weight)));
  return PackedLayer{fixed(as_quantized(integers, {QuantizedType::QInt8, scale, zero_point})), fixed(bias)}.pack(
      PackedClass::Linear);
}

const Family family("fbgemm_layers", [](Library& library) {
  library.composite("aten::fbgemm_linear_quantize_weight(Tensor input) -> (Tensor, Tensor, float, int)",
                    quantize_weight);
  library.composite({"aten::fbgemm_pack_quantized_matrix(Tensor input) -> Tensor",
                     "aten::fbgemm_pack_quantized_matrix.KN(Tensor input, int K, int N) -> Tensor"},
                    as_bytes);
  library
      .composite(
          "aten::fbgemm_linear_int8_weight(Tensor input, Tensor weight, Tensor packed, Tensor col_offsets, Scalar "
          "weight_scale, Scalar weight_zero_point, Tensor bias) -> Tensor",
          int8_linear)
      .also("aten::fbgemm_linear_int8_weight_fp32_activation");
  library.builtin(
      fmt::format("quantized::make_quantized_cell_params(Tensor w_ih, Tensor w_hh, Tensor b_ih, Tensor b_hh) -> {}",
                  name_of(PackedClass::Cell)),
      [](const Tensor& from_input, const Tensor& from_hidden, const Tensor& input_bias, const Tensor& hidden_bias) {
        return PackedCell{packed_layer(from_input, input_bias), packed_layer(from_hidden, hidden_bias)}.pack();
      });

  library.composite("aten::_saturate_weight_to_fp16(Tensor weight) -> Tensor",
                    [](const Tensor& weight) { return widen(as_halves(weight)); });
  library.composite("aten::fbgemm_pack_gemm_matrix_fp16(Tensor input) -> Tensor",
                    [](const Tensor& weight) { return as_bytes(as_halves(weight)); });
  library.composite(
      {"aten::fbgemm_linear_fp16_weight(Tensor input, Tensor packed_weight, Tensor bias) -> Tensor",
       "aten::fbgemm_linear_fp16_weight_fp32_activation(Tensor input, Tensor packed_weight, Tensor? bias) -> Tensor"},
      half_linear);
  library.composite("quantized::linear_dynamic_fp16_unpacked_weight(Tensor X, Tensor weight, Tensor? bias) -> Tensor Y",
                    [](const Tensor& input, const Tensor& weight, const Tensor& bias) {
                      return linear(input, widen(as_halves(weight)), bias);
                    });
});

}  // namespace
}  // namespace relight
