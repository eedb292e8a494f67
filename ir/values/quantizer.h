#pragma once

#include <span>
#include <string_view>

#include "ir/values/tensor.h"

/// A quantized tensor is a tensor of integers with a `Quantizer`, which gives it the key `Quantized`.
/// Its `dtype` is that of the integers.
namespace relight {

/// The values are those that archives use for `ScalarType`. In memory, each integer of `QUInt4x2` has its own byte.
enum class QuantizedType : uint8_t { QInt8 = 12, QUInt8 = 13, QInt32 = 14, QUInt4x2 = 16 };

struct QuantizedTypeInfo {
  QuantizedType type;
  std::string_view name;  ///< The name in storage classes, such as `QInt8`.
  DType integers;
  int64_t lowest;
  int64_t highest;
};

std::span<const QuantizedTypeInfo> all_quantized_types();
/// Returns null if `code` is another `ScalarType`.
const QuantizedTypeInfo* find_quantized_type(int64_t code);
const QuantizedTypeInfo& info(QuantizedType type);

/// The values are those of PyTorch's `QScheme`.
enum class QuantizationScheme : uint8_t { PerTensor = 0, PerChannel = 1, PerChannelFloat = 4 };

/// An integer `q` stands for `(q - zero_point) * scale`.
struct Quantizer {
  QuantizedType type = QuantizedType::QUInt8;
  double scale = 1;
  int64_t zero_point = 0;
  /// If defined, these vectors take the place of the two numbers, with one entry for each index along `axis`.
  Tensor scales;
  Tensor zero_points;
  int64_t axis = 0;

  bool is_per_channel() const { return scales.defined(); }
  QuantizationScheme scheme() const;
};

/// A view of `integers` that stands for real numbers. It gets its own copy of the quantizer's vectors.
/// Throws if the quantizer does not fit.
Tensor as_quantized(const Tensor& integers, Quantizer quantizer);
/// Throws if `tensor` is not quantized.
const Quantizer& quantizer_of(const Tensor& tensor);
/// A plain view of the integers.
inline Tensor integers_of(const Tensor& tensor) { return tensor.with_quantizer(nullptr); }

}  // namespace relight
