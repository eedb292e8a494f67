#pragma once

#include "../core/error.h"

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

const char* typeKindToString(TypeKind kind);

/// A dotted name, such as `__torch__.model.Encoder`.
class QualifiedName {
 public:
  QualifiedName(std::string dotted) : dotted_(std::move(dotted)), name_(dotted_.substr(dotted_.rfind('.') + 1)) {}
  QualifiedName(const char* dotted) : QualifiedName(std::string(dotted)) {}

  const std::string& qualifiedName() const { return dotted_; }
  /// The last part.
  const std::string& name() const { return name_; }
  /// All but the last part.
  std::string prefix() const { return dotted_.substr(0, std::max<size_t>(dotted_.size() - name_.size(), 1) - 1); }
  bool operator==(const QualifiedName& other) const { return dotted_ == other.dotted_; }
  bool operator!=(const QualifiedName& other) const { return dotted_ != other.dotted_; }

 private:
  std::string dotted_;
  std::string name_;
};

class FunctionSchema;
class Type;
/// As in libtorch, two of these are equal if they point to one class or to one type without parts.
using TypePtr = std::shared_ptr<const Type>;

/// A TorchScript type. It has the methods of all kinds, and each throws for a kind that it is not meant for.
class Type : public std::enable_shared_from_this<Type> {
 public:
  explicit Type(std::shared_ptr<const relight::Type> type);
  /// A type without parts, a list, a tuple, a dict or an optional.
  static TypePtr create(TypeKind kind, const std::vector<TypePtr>& parts = {});

  const std::shared_ptr<const relight::Type>& native() const { return type_; }
  TypeKind kind() const;
  /// Gives this type if it is of the kind that `Wanted` names, such as `ListType`, and else null.
  template <class Wanted>
  TypePtr cast() const {
    return kind() == Wanted::Kind ? shared_from_this() : nullptr;
  }
  template <class Wanted>
  const Type* castRaw() const {
    return cast<Wanted>().get();
  }
  /// These two throw instead.
  template <class Wanted>
  TypePtr expect() const {
    return expectRef<Wanted>().shared_from_this();
  }
  template <class Wanted>
  const Type& expectRef() const {
    TORCH_CHECK(kind() == Wanted::Kind, "Expected a ", typeKindToString(Wanted::Kind), " but got ", *this);
    return *this;
  }

  std::vector<TypePtr> containedTypes() const;
  TypePtr containedType(size_t index) const;
  std::vector<TypePtr> elements() const { return containedTypes(); }
  TypePtr getElementType() const { return containedType(0); }
  TypePtr getKeyType() const { return containedType(0); }
  TypePtr getValueType() const { return containedType(1); }
  /// Only a class, an interface, an enumeration and a named tuple have one.
  const std::optional<QualifiedName>& name() const { return name_; }
  /// Its arguments are the fields of a named tuple. For any other type it is null.
  const std::shared_ptr<FunctionSchema>& schema() const { return fields_; }

  bool is_module() const;
  size_t numAttributes() const;
  bool hasAttribute(const std::string& name) const;
  const std::string& getAttributeName(size_t slot) const;
  TypePtr getAttribute(size_t slot) const;
  TypePtr getAttribute(const std::string& name) const;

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
  std::optional<QualifiedName> name_;
  std::shared_ptr<FunctionSchema> fields_;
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
struct ClassType {
  static constexpr TypeKind Kind = TypeKind::ClassType;
};
struct TupleType : bridge::ComposedType<TypeKind::TupleType> {
  static TypePtr createNamed(const std::optional<QualifiedName>& name, const std::vector<std::string>& fields,
                             const std::vector<TypePtr>& types);
};
using DictType = bridge::ComposedType<TypeKind::DictType>;
using OptionalType = bridge::ComposedType<TypeKind::OptionalType>;
struct ListType : bridge::ComposedType<TypeKind::ListType> {
  static TypePtr ofTensors() { return create(TensorType::get()); }
  static TypePtr ofInts() { return create(IntType::get()); }
  static TypePtr ofFloats() { return create(FloatType::get()); }
  static TypePtr ofBools() { return create(BoolType::get()); }
  static TypePtr ofStrings() { return create(StringType::get()); }
};

using ClassTypePtr = TypePtr;
using DictTypePtr = TypePtr;
using ListTypePtr = TypePtr;
using OptionalTypePtr = TypePtr;
using TensorTypePtr = TypePtr;
using TupleTypePtr = TypePtr;

}  // namespace on_relight
}  // namespace c10
