#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/geometry.h"
#include "ir/types/dtype.h"

namespace relight {

class ClassType;
class Function;
class Type;
using TypePtr = std::shared_ptr<const Type>;

enum class TypeKind : uint8_t {
  Any,
  Never,  ///< The type of a value that is never computed, such as an unknown operator's result. It fits anywhere.
  None,
  Bool,
  Int,
  Float,
  Complex,
  Number,
  String,
  Device,
  Tensor,
  List,
  Tuple,
  Dict,
  Optional,
  Union,
  Future,
  Class,
  Interface,
  Enum,
  Function,
  Variable,  ///< The `t` of a schema's `t[]`.
  Opaque,    ///< A type in a schema of which Relight has no values.
};

/// A TorchScript type. Types are immutable and compare by structure, named ones by name.
class Type {
 public:
  /// A type without parts, such as `int` or a tensor of which nothing is known.
  static const TypePtr& of(TypeKind kind);
  /// A variable, an opaque type, or another spelling of a simple one: `SymInt` is `named(Int, "SymInt")`.
  static TypePtr named(TypeKind kind, std::string name);
  /// A List, Tuple, Dict, Optional, Union or Future.
  static TypePtr composed(TypeKind kind, std::vector<TypePtr> parts);
  static TypePtr list(TypePtr element) { return composed(TypeKind::List, {std::move(element)}); }
  static TypePtr tuple(std::vector<TypePtr> elements) { return composed(TypeKind::Tuple, std::move(elements)); }
  static TypePtr dict(TypePtr key, TypePtr value) {
    return composed(TypeKind::Dict, {std::move(key), std::move(value)});
  }
  static TypePtr optional(TypePtr value) { return union_of({std::move(value), of(TypeKind::None)}); }
  /// Flattened and without repeats; an Optional or a single type where that says the same.
  static TypePtr union_of(const std::vector<TypePtr>& alternatives);
  static TypePtr named_tuple(std::string name, std::vector<std::string> fields, std::vector<TypePtr> elements);
  /// The offset of `geometry` is no part of the type.
  static TypePtr tensor(DType dtype, Geometry geometry);
  static TypePtr function(const Function& function);

  Type(const Type&) = delete;
  Type& operator=(const Type&) = delete;
  virtual ~Type() = default;

  TypeKind kind() const { return kind_; }
  bool is(TypeKind kind) const { return kind_ == kind; }
  const std::string& name() const { return name_; }
  const std::vector<TypePtr>& parts() const { return parts_; }
  /// The type that a List, an Optional or a Future holds.
  const TypePtr& element() const { return parts_.at(0); }
  /// The names of a named tuple's fields.
  const std::vector<std::string>& fields() const { return fields_; }

  /// Whether this is a tensor whose `dtype` and `geometry` are known.
  bool is_shaped() const { return is_shaped_; }
  DType dtype() const { return dtype_; }
  const Geometry& geometry() const { return geometry_; }

  /// Returns null unless this is a Class, an Interface or an Enum.
  virtual const ClassType* as_class() const { return nullptr; }
  /// Whether this is an Interface, and `type` a class that has all of its methods.
  virtual bool is_implemented_by(const Type& /*type*/) const { return false; }
  /// The function that a Function type stands for. It is null if the type was read from IR text.
  const Function* callee() const { return callee_; }

  /// Whether a value of this type can be, or hold, one of `kind`.
  bool may_contain(TypeKind kind) const;

 protected:
  Type(TypeKind kind, std::string name) : kind_(kind), name_(std::move(name)) {}

 private:
  static std::shared_ptr<Type> make(TypeKind kind, std::string name = {});

  TypeKind kind_;
  bool is_shaped_ = false;
  DType dtype_ = DType::Float;
  std::string name_;
  std::vector<TypePtr> parts_;
  std::vector<std::string> fields_;
  Geometry geometry_;
  const Function* callee_ = nullptr;
};

/// Equal but for what is known of tensors.
bool same_type(const Type& a, const Type& b);
/// Whether a value of type `from` may stand where `to` is wanted. Lists and dicts are invariant.
bool is_subtype(const Type& from, const Type& to);
/// The narrowest type that holds both.
TypePtr join(const TypePtr& a, const TypePtr& b);
/// `type` with nothing known of its tensors.
TypePtr unshaped(const TypePtr& type);

/// Spells the type as schemas and IR text do: `int[]`, `Tensor?`, `Float(2, 3)`.
std::string to_string(const Type& type);
/// Spells the type as Python does: `List[int]`, `Optional[Tensor]`.
std::string annotation(const Type& type);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::Type);
