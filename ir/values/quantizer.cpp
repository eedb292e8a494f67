#include "ir/values/quantizer.h"

#include <algorithm>
#include <array>

#include "ir/support/error.h"

namespace relight {
namespace {

constexpr std::array<QuantizedTypeInfo, 4> table{{
    {QuantizedType::QInt8, "QInt8", DType::Char, INT8_MIN, INT8_MAX},
    {QuantizedType::QUInt8, "QUInt8", DType::Byte, 0, UINT8_MAX},
    {QuantizedType::QInt32, "QInt32", DType::Int, INT32_MIN, INT32_MAX},
    {QuantizedType::QUInt4x2, "QUInt4x2", DType::Byte, 0, 15},
}};

Tensor frozen_copy(const Tensor& vector, DType dtype) {
  const Tensor copy = Tensor::empty(dtype, vector.sizes());
  std::byte* next = copy.bytes();
  for_each_element(vector, [&](const std::byte* element) {
    Scalar::load(element, vector.dtype()).store(next, dtype);
    next += size_of(dtype);
  });
  copy.storage()->is_frozen = true;
  return copy;
}

}  // namespace

std::span<const QuantizedTypeInfo> all_quantized_types() { return table; }

const QuantizedTypeInfo* find_quantized_type(int64_t code) {
  const auto* row = std::ranges::find(table, code, [](const auto& each) { return static_cast<int64_t>(each.type); });
  return row == table.end() ? nullptr : row;
}

const QuantizedTypeInfo& info(QuantizedType type) { return *find_quantized_type(static_cast<int64_t>(type)); }

QuantizationScheme Quantizer::scheme() const {
  if (!is_per_channel()) return QuantizationScheme::PerTensor;
  return is_floating(zero_points.dtype()) ? QuantizationScheme::PerChannelFloat : QuantizationScheme::PerChannel;
}

Tensor as_quantized(const Tensor& integers, Quantizer quantizer) {
  const QuantizedTypeInfo& type = info(quantizer.type);
  check(integers.dtype() == type.integers, "{} is made of {}, not of {}", type.name, type.integers, integers.dtype());
  check(quantizer.zero_point >= type.lowest && quantizer.zero_point <= type.highest,
        "the zero point {} is outside the range of {}", quantizer.zero_point, type.name);
  if (quantizer.is_per_channel()) {
    quantizer.axis = wrap_dim(quantizer.axis, integers.dim());
    const Dims channels{integers.size(quantizer.axis)};
    check(quantizer.scales.sizes() == channels && quantizer.zero_points.sizes() == channels,
          "the scales {} and zero points {} do not fit dimension {} of {}", quantizer.scales, quantizer.zero_points,
          quantizer.axis, integers);
    const bool is_float = quantizer.scheme() == QuantizationScheme::PerChannelFloat;
    quantizer.scales = frozen_copy(quantizer.scales, is_float ? DType::Float : DType::Double);
    quantizer.zero_points = frozen_copy(quantizer.zero_points, is_float ? DType::Float : DType::Long);
  }
  return integers.with_quantizer(std::make_shared<const Quantizer>(std::move(quantizer)));
}

const Quantizer& quantizer_of(const Tensor& tensor) {
  check(tensor.is_quantized(), "expected a quantized tensor, but got {}", tensor);
  return *tensor.quantizer();
}

}  // namespace relight
