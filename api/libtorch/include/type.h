#pragma once

#include "base.h"

namespace relight {
class Type;
}  // namespace relight

namespace c10 {
inline namespace on_relight {

enum class TypeKind : uint8_t {
  AnyType,
  NoneType,
  BoolType,
  IntType,
  FloatType,
  ComplexType,
  NumberType,
  StringType,
  DeviceObjType,
  TensorType,
  ListType,
  TupleType,
  DictType,
  OptionalType,
  UnionType,
  FutureType,
  ClassType,
  InterfaceType,
  EnumType,
};

class Type;
using TypePtr = std::shared_ptr<const Type>;

/// A TorchScript type.
class Type {
 public:
  explicit Type(std::shared_ptr<const relight::Type> type) : type_(std::move(type)) {}
  /// A type without parts, a list, a tuple, a dict or an optional.
  static TypePtr create(TypeKind kind, const std::vector<TypePtr>& parts = {});

  const std::shared_ptr<const relight::Type>& native() const { return type_; }
  TypeKind kind() const;
  std::vector<TypePtr> containedTypes() const;
  bool isSubtypeOf(const Type& other) const;
  bool isSubtypeOf(const TypePtr& other) const { return isSubtypeOf(*other); }
  /// Spells it as a schema does: `int[]`.
  std::string str() const;
  /// These spell it as Python does: `List[int]`.
  std::string annotation_str() const;
  std::string repr_str() const { return annotation_str(); }

  bool operator==(const Type& other) const;
  bool operator!=(const Type& other) const { return !(*this == other); }
  friend std::ostream& operator<<(std::ostream& out, const Type& type) { return out << type.str(); }

 private:
  std::shared_ptr<const relight::Type> type_;
};

namespace bridge {

template <TypeKind Which>
struct SimpleType {
  static constexpr TypeKind Kind = Which;
  static const TypePtr& get() {
    static const TypePtr type = Type::create(Which);
    return type;
  }
};

template <TypeKind Which>
struct ComposedType {
  static constexpr TypeKind Kind = Which;
  static TypePtr create(const std::vector<TypePtr>& parts) { return Type::create(Which, parts); }
  template <class... Others>
  static TypePtr create(const TypePtr& first, const Others&... others) {
    return Type::create(Which, {first, others...});
  }
};

}  // namespace bridge

using AnyType = bridge::SimpleType<TypeKind::AnyType>;
using NoneType = bridge::SimpleType<TypeKind::NoneType>;
using BoolType = bridge::SimpleType<TypeKind::BoolType>;
using IntType = bridge::SimpleType<TypeKind::IntType>;
using FloatType = bridge::SimpleType<TypeKind::FloatType>;
using ComplexType = bridge::SimpleType<TypeKind::ComplexType>;
using NumberType = bridge::SimpleType<TypeKind::NumberType>;
using StringType = bridge::SimpleType<TypeKind::StringType>;
using DeviceObjType = bridge::SimpleType<TypeKind::DeviceObjType>;
using TensorType = bridge::SimpleType<TypeKind::TensorType>;
using TupleType = bridge::ComposedType<TypeKind::TupleType>;
using DictType = bridge::ComposedType<TypeKind::DictType>;
using OptionalType = bridge::ComposedType<TypeKind::OptionalType>;
struct ListType : bridge::ComposedType<TypeKind::ListType> {
  static TypePtr ofTensors() { return create(TensorType::get()); }
  static TypePtr ofInts() { return create(IntType::get()); }
  static TypePtr ofFloats() { return create(FloatType::get()); }
  static TypePtr ofBools() { return create(BoolType::get()); }
  static TypePtr ofStrings() { return create(StringType::get()); }
};

}  // namespace on_relight
}  // namespace c10
