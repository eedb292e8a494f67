#include <limits>

#include "runtime/ops/spatial.h"

/// `quantized_decomposed`, with which exported programs quantize. Its integers are plain tensors, and each call says
/// what they stand for. The order of the arithmetic is PyTorch's, since that decides how ties are rounded.
namespace relight {
namespace {

using Ignored = const IValue&;
using Parameters = std::pair<Tensor, Tensor>;

/// A number as it is, and a tensor of one element as one without dimensions, which promotes like a number.
Operand single(const IValue& value) {
  return value.is_tensor() ? Operand(reshape(value.to_tensor(), {})) : Operand(value.to_scalar());
}

Tensor round(const Tensor& self) { return call<"aten::round">(self); }

Tensor clamp(const Tensor& self, const Operand& least, const Operand& most) {
  return least.is_tensor() ? call<"aten::clamp.Tensor">(self, least, most) : call<"aten::clamp">(self, least, most);
}

void check_integers(const Tensor& input, DType dtype) {
  check(input.dtype() == dtype, "the input should be {}, but is {}", dtype, input);
}

// One scale for the whole tensor.

Tensor quantize_whole(const Tensor& input, const IValue& scale, const IValue& zero_point, const IValue& least,
                      const IValue& most, DType dtype) {
  const Operand inverse = scale.is_tensor()
                              ? Operand(cast(1 / cast(single(scale).to_tensor(), DType::Double), DType::Float))
                              : Operand(1 / scale.to_double());
  return cast(clamp(round(widen(input) * inverse) + single(zero_point), single(least), single(most)), dtype);
}

Tensor dequantize_whole(const Tensor& input, const IValue& scale, const IValue& zero_point, Ignored, Ignored,
                        DType dtype, std::optional<DType> out_dtype) {
  check_integers(input, dtype);
  const DType real = out_dtype.value_or(DType::Float);
  return cast((cast(input, real) - single(zero_point)) * single(scale), real);
}

/// The least and the greatest element along `dims`, widened to take in zero.
std::pair<Tensor, Tensor> range_with_zero(const Tensor& input, const Dims& dims) {
  return {call<"aten::clamp_max">(amin(input, dims), 0), call<"aten::clamp_min">(amax(input, dims), 0)};
}

std::pair<Tensor, Tensor> whole_range(const Tensor& input, int64_t least, int64_t most) {
  check(least < most, "the range from {} to {} is empty", least, most);
  return range_with_zero(reshape(input, {input.numel()}), {0});
}

Tensor scale_for(const Tensor& span, double steps, double least_scale) {
  return call<"aten::clamp_min">(cast(span / steps, DType::Float), least_scale);
}

Parameters choose_affine(const Tensor& input, int64_t least, int64_t most, double least_scale) {
  const auto [low, high] = whole_range(input, least, most);
  const Tensor scale = scale_for(high - low, static_cast<double>(most) - static_cast<double>(least), least_scale);
  return {cast(scale, DType::Double), clamp(least - cast(round(low / scale), DType::Long), least, most)};
}

Parameters choose_symmetric(const Tensor& input, int64_t least, int64_t most, double least_scale, DType dtype) {
  constexpr int64_t middle = 128;
  const auto [low, high] = whole_range(input, least, most);
  const double steps = (static_cast<double>(most) - static_cast<double>(least)) / 2;
  return {cast(scale_for(call<"aten::maximum">(low * -1, high), steps, least_scale), DType::Double),
          full(Dims{1}, dtype == DType::Byte ? middle : 0, DType::Long)};
}

// A scale for each channel.

Tensor along(const Tensor& vector, const Tensor& input, int64_t axis) {
  check(input.dim() > 0, "a tensor without dimensions has no channels");
  Dims sizes(input.dim(), 1);
  sizes[wrap_dim(axis, input.dim())] = vector.numel();
  return reshape(vector, sizes);
}

Tensor quantize_channels(const Tensor& input, const Tensor& scales, const Tensor& zero_points, int64_t axis,
                         int64_t least, int64_t most, DType dtype) {
  const Tensor steps = round(widen(input) * (1 / along(scales, input, axis)));
  return cast(clamp(steps + along(zero_points, input, axis), least, most), dtype);
}

/// `zero_points` may be undefined.
Tensor scaled(const Tensor& integers, const Tensor& scales, const Tensor& zero_points, DType dtype) {
  return cast((zero_points.defined() ? integers - zero_points : integers) * scales, dtype);
}

Tensor dequantize_channels(const Tensor& input, const Tensor& scales, const Tensor& zero_points, int64_t axis, Ignored,
                           Ignored, DType dtype, std::optional<DType> out_dtype) {
  check_integers(input, dtype);
  return scaled(input, along(scales, input, axis), zero_points.defined() ? along(zero_points, input, axis) : Tensor(),
                out_dtype.value_or(DType::Float));
}

// A scale for each token, which is a row along the last dimension, or for each group within a row.

Tensor quantize_tokens(const Tensor& input, const Tensor& scales, const Tensor& zero_points, int64_t least,
                       int64_t most, DType dtype) {
  return cast(clamp(round((input * (1 / scales)) + zero_points), least, most), dtype);
}

Parameters choose_symmetric_for_tokens(const Tensor& input, DType dtype) {
  constexpr double least_peak = 1e-5;
  check(dtype == DType::Char, "it chooses only for Char, not for {}", dtype);
  const Tensor peaks = amax(call<"aten::abs">(input), wrap_dims({-1}, input.dim()));
  const Tensor scales =
      call<"aten::clamp_min">(peaks.dtype() == DType::Half ? widen(peaks) : peaks, least_peak) / INT8_MAX;
  return {scales, full(scales.sizes(), 0, scales.dtype())};
}

Parameters choose_affine_for_tokens(const Tensor& input) {
  const auto [low, high] = range_with_zero(input, wrap_dims({-1}, input.dim()));
  const Tensor scales = call<"aten::clamp_min">((high - low) / UINT8_MAX, std::numeric_limits<float>::epsilon());
  const Tensor low_steps = low / scales;
  const Tensor high_steps = high / scales;
  const Tensor zero_points =
      where((low_steps + INT8_MIN) + (high_steps + INT8_MAX) > 0, INT8_MIN - low_steps, INT8_MAX - high_steps);
  return {cast(scales, DType::Double), cast(round(clamp(zero_points, INT8_MIN, INT8_MAX)), DType::Long)};
}

/// A matrix with each group in a row of its own.
Tensor by_groups(const Tensor& matrix, int64_t group_size) {
  check(matrix.dim() == 2 && group_size > 0, "{} is no matrix with groups of {}", matrix, group_size);
  const Size width = std::min<Size>(group_size, matrix.size(1));
  check(width > 0 && matrix.size(1) % width == 0, "{} does not divide into groups of {}", matrix, group_size);
  return reshape(matrix, {matrix.numel() / width, width});
}

Tensor as_column(const Tensor& self) { return self.defined() ? reshape(self, {self.numel(), 1}) : self; }

Tensor quantize_groups(const Tensor& input, const Tensor& scales, const Tensor& zero_points, int64_t least,
                       int64_t most, DType dtype, int64_t group_size) {
  const Tensor groups = by_groups(input, group_size);
  return reshape(quantize_tokens(groups, as_column(scales), as_column(zero_points), least, most, dtype), input.sizes());
}

Tensor dequantize_groups(const Tensor& input, const Tensor& scales, const Tensor& zero_points, Ignored, Ignored,
                         Ignored, int64_t group_size, DType out_dtype) {
  return reshape(scaled(by_groups(input, group_size), as_column(scales), as_column(zero_points), out_dtype),
                 input.sizes());
}

Schemas per_tensor(std::string_view name, std::string_view rest) {
  Schemas schemas;
  for (const std::string_view form :
       {"(Tensor input, float scale, int zero_point, int quant_min, int quant_max",
        ".tensor(Tensor input, Tensor scale, Tensor zero_point, int quant_min, int quant_max",
        ".tensor2(Tensor input, Tensor scale, Tensor zero_point, Tensor quant_min, Tensor quant_max"}) {
    schemas.push_back(fmt::format("quantized_decomposed::{}{}, ScalarType dtype{}) -> Tensor", name, form, rest));
  }
  return schemas;
}

const Family family("decomposed_quantization", [](Library& library) {
  const auto define = [&](std::string_view schema, const auto& function) {
    return library.composite(fmt::format("quantized_decomposed::{}", schema), function);
  };
  library.composite(per_tensor("quantize_per_tensor", ""), quantize_whole);
  library.composite(per_tensor("dequantize_per_tensor", ", *, ScalarType? out_dtype=None"), dequantize_whole);
  define(
      "choose_qparams.tensor(Tensor input, int quant_min, int quant_max, float eps, ScalarType dtype) -> (Tensor, "
      "Tensor)",
      choose_affine);
  define(
      "choose_qparams_symmetric.tensor(Tensor input, int quant_min, int quant_max, float eps, ScalarType dtype) -> "
      "(Tensor, Tensor)",
      choose_symmetric);

  define(
      "quantize_per_channel(Tensor input, Tensor scales, Tensor zero_points, int axis, int quant_min, int quant_max, "
      "ScalarType dtype) -> Tensor",
      quantize_channels);
  define(
      "dequantize_per_channel(Tensor input, Tensor scales, Tensor? zero_points, int axis, int quant_min, int "
      "quant_max, ScalarType dtype, *, ScalarType? out_dtype=None) -> Tensor",
      dequantize_channels);
  define(
      "fake_quant_per_channel(Tensor input, Tensor scales, Tensor zero_points, int axis, int quant_min, int quant_max) "
      "-> Tensor",
      [](const Tensor& input, const Tensor& scales, const Tensor& zero_points, int64_t axis, int64_t least,
         int64_t most) {
        const Tensor units = cast(scales, DType::Float);
        const Tensor steps = quantize_channels(input, units, zero_points, axis, least, most, DType::Float);
        return scaled(steps, along(units, input, axis), along(zero_points, input, axis), DType::Float);
      });

  define("choose_qparams_per_token(Tensor input, ScalarType dtype) -> (Tensor, Tensor)", choose_symmetric_for_tokens);
  define("choose_qparams_per_token_asymmetric(Tensor input, ScalarType dtype) -> (Tensor, Tensor)",
         choose_affine_for_tokens)
      .also("quantized_decomposed::_choose_qparams_per_token_asymmetric_impl");
  define(
      "quantize_per_token(Tensor input, Tensor scales, Tensor zero_points, int quant_min, int quant_max, ScalarType "
      "dtype) -> Tensor",
      quantize_tokens);
  define(
      "dequantize_per_token(Tensor input, Tensor scales, Tensor zero_points, int quant_min, int quant_max, ScalarType "
      "dtype, ScalarType output_dtype) -> Tensor",
      [](const Tensor& input, const Tensor& scales, const Tensor& zero_points, Ignored, Ignored, Ignored,
         DType out_dtype) { return scaled(input, scales, zero_points, out_dtype); });

  define(
      "quantize_per_channel_group(Tensor input, Tensor scales, Tensor zero_points, int quant_min, int quant_max, "
      "ScalarType dtype, int group_size) -> Tensor",
      quantize_groups);
  define(
      "dequantize_per_channel_group(Tensor input, Tensor scales, Tensor? zero_points, int quant_min, int quant_max, "
      "ScalarType dtype, int group_size, ScalarType output_dtype) -> Tensor",
      dequantize_groups);
});

}  // namespace
}  // namespace relight
