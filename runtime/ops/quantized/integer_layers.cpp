#include "runtime/ops/quantized/widening_products.h"
#include "runtime/ops/spatial.h"

/// Layers of Floats that are computed from the 8-bit integers behind their input and weight. `fuse_dequantization`
/// emits them. The weight is Char with a zero point of 0; `weight_scales` and `weight_sums` have an entry for each of
/// its output channels, the second being the Int sum of that channel's integers.
namespace relight {
namespace {

/// The machine multiplies unsigned bytes by signed ones, so signed inputs are shifted by this.
int64_t shift_of(const Tensor& input) {
  constexpr int64_t middle = 128;
  check(input.dtype() == DType::Byte || input.dtype() == DType::Char, "the input must hold bytes, but is {}", input);
  return input.dtype() == DType::Char ? middle : 0;
}

Tensor as_unsigned(const Tensor& input) {
  return shift_of(input) == 0 ? input : cast(cast(input, DType::Int) + shift_of(input), DType::Byte);
}

/// `scale` and `zero_point` have one element, or one for each row of the input.
Tensor integer_linear(const Tensor& input, const Tensor& scale, const Tensor& zero_point, const Tensor& weight,
                      const Tensor& weight_scales, const Tensor& weight_sums, const Tensor& bias) {
  check(input.dim() > 0 && weight.dim() == 2 && input.size(-1) == weight.size(1),
        "the input {} does not fit the weight {}", input, weight);
  const Tensor rows = reshape(as_unsigned(input), {numel(with_last_sizes(input, 1, {})), input.size(-1)});
  const Tensor sums = view(widening_matmul(rows, transpose(weight, 0, 1)), with_last_sizes(input, 1, {weight.size(0)}));
  const Tensor excess = weight_sums * (cast(zero_point, DType::Int) + shift_of(input));
  const Tensor result = cast(sums - excess, DType::Float) * (weight_scales * cast(scale, DType::Float));
  return packed(bias.defined() ? result + bias : result);
}

Tensor integer_convolution(const Tensor& input, double scale, int64_t zero_point, const Tensor& weight,
                           const Tensor& weight_scales, const Tensor& weight_sums, const Tensor& bias,
                           const Dims& stride, const Dims& padding, const Dims& dilation, int64_t groups) {
  const int64_t rank = weight.dim() - 2;
  check(rank > 0, "the weight {} has no spatial dimensions", weight);
  check_spatial_rank(input, rank);
  const Tensor batch = input.dim() == rank + 1 ? unsqueeze(input, 0) : input;
  const int64_t zero = bounded(zero_point) + shift_of(input);
  const Dims pads = per_dimension(padding, rank, "padding");
  const Sliding sliding{per_dimension(stride, rank, "stride"),     pads,   pads,
                        per_dimension(dilation, rank, "dilation"), groups, zero};
  const auto spread = [&](const Tensor& vector) { return along_channels(vector, batch.dim()); };
  const Tensor sums = widening_convolution(as_unsigned(batch), weight, sliding) - spread(weight_sums * zero);
  Tensor result = cast(sums, DType::Float) * spread(weight_scales * scale);
  if (bias.defined()) result = result + spread(bias);
  result = in_layout_of(is_channels_last(weight) ? weight : batch, result);
  return input.dim() == rank + 1 ? select(result, 0, 0) : result;
}

const Family family("integer_layers", [](Library& library) {
  library
      .composite(
          "relight::integer_linear(Tensor input, Tensor scale, Tensor zero_point, Tensor weight, Tensor weight_scales, "
          "Tensor weight_sums, Tensor? bias) -> Tensor",
          integer_linear)
      .computes(Products::Matrix);
  library
      .composite(
          "relight::integer_convolution(Tensor input, float scale, int zero_point, Tensor weight, Tensor "
          "weight_scales, Tensor weight_sums, Tensor? bias, int[] stride, int[] padding, int[] dilation, int groups) "
          "-> Tensor",
          integer_convolution)
      .computes(Products::Convolution);
});

}  // namespace
}  // namespace relight
