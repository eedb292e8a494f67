#pragma once

#include <memory>
#include <string_view>

#include "ir/values/class_type.h"
#include "ir/values/ivalue.h"

/// The C++ classes in which PyTorch keeps the weights of quantized and mobile layers. Here their instances are
/// objects that never change and have no methods, and their weights lie as a plain layer's do.
namespace relight {

enum class PackedClass : uint8_t {
  Linear,
  Conv2d,  ///< It also serves one spatial dimension, as an image of one line.
  Conv3d,
  Embedding,
  Cell,
  // XNNPACK's, in floats.
  MobileLinear,
  MobileConv2d,
  MobileTransposedConv2d,
};

const std::shared_ptr<const ClassType>& type_of(PackedClass packed);
/// Finds a class by a name such as `__torch__.torch.classes.quantized.LinearPackedParamsBase`.
std::optional<PackedClass> find_packed_class(std::string_view name);
inline bool is_packed(const Type& type) { return type.is(TypeKind::Class) && find_packed_class(type.name()); }
inline bool is_packed(const IValue& value) {
  return value.is(IValue::Kind::Object) && is_packed(*value.to_object()->type);
}

/// What an instance of any class but `Cell` holds.
struct PackedLayer {
  static PackedLayer of(const IValue& object);
  /// Checks the fields and computes `sums`.
  IValue pack(PackedClass packed) const;

  Tensor weight;
  Tensor bias;  ///< May be undefined.
  // Of a convolution.
  Dims stride, padding, output_padding, dilation;
  int64_t groups = 1;
  bool is_transposed = false;
  /// Numbers or None: a mobile layer clamps its result.
  IValue lowest, highest;
  /// The sum of each filter's integers, as Int. Defined if the weight is a QInt8 without zero points, and the layer is
  /// not transposed: integer kernels serve those.
  Tensor sums;
};

/// One layer and direction of a recurrent network.
struct PackedCell {
  static PackedCell of(const IValue& object);
  IValue pack() const;

  /// Instances of `Linear`.
  IValue from_input, from_hidden;
  /// Whether inputs are quantized to 7 bits.
  bool reduces_range = false;
};

}  // namespace relight
