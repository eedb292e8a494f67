#include "api/libtorch/include/script/type.h"

#include <mutex>
#include <unordered_map>

#include "api/libtorch/native.h"
#include "ir/values/class_type.h"

namespace relight::libtorch {
namespace {

/// The handle that stands for each type. It lasts at least as long as the type, since programs keep references into it.
class TypeHandles {
 public:
  static TypeHandles& instance() {
    static TypeHandles handles;
    return handles;
  }

  c10::TypePtr of(const TypePtr& type) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = handles_.find(type.get()); known != handles_.end()) return known->second;
    if (handles_.size() >= next_sweep_) sweep();
    const auto made = std::make_shared<const c10::Type>(type);
    return handles_.emplace(type.get(), made).first->second;
  }

 private:
  static constexpr size_t first_sweep = 32;

  void sweep() {
    std::erase_if(handles_, [](const auto& entry) {
      return entry.second.use_count() == 1 && entry.second->native().use_count() == 1;
    });
    next_sweep_ = std::max(first_sweep, 2 * handles_.size());
  }

  std::recursive_mutex mutex_;  ///< The handle of a named tuple is made with those of its fields.
  std::unordered_map<const Type*, c10::TypePtr> handles_;
  size_t next_sweep_ = first_sweep;
};

}  // namespace

c10::TypePtr wrap(const TypePtr& type) {
  // Tensors with sizes, and other spellings such as `SymInt`, are the plain types to a program.
  const bool is_simple = type->is(TypeKind::Tensor) || type->is(TypeKind::Int) || type->is(TypeKind::Bool);
  return TypeHandles::instance().of(is_simple ? Type::of(type->kind()) : type);
}

}  // namespace relight::libtorch

using relight::libtorch::guarded;
using relight::libtorch::wrap;

namespace c10::inline on_relight {
namespace {

using Kind = relight::TypeKind;

/// Relight's kind for each `TypeKind`, in that order.
constexpr std::array kinds{Kind::Any,     Kind::None,   Kind::Bool,      Kind::Int,      Kind::Float,
                           Kind::Complex, Kind::Number, Kind::String,    Kind::Device,   Kind::Tensor,
                           Kind::List,    Kind::Tuple,  Kind::Dict,      Kind::Optional, Kind::Union,
                           Kind::Future,  Kind::Class,  Kind::Interface, Kind::Enum};

const relight::ClassType& class_of(const Type& type) { return *type.expectRef<ClassType>().native()->as_class(); }

std::vector<relight::TypePtr> natives_of(const std::vector<TypePtr>& types) {
  std::vector<relight::TypePtr> natives;
  std::ranges::transform(types, std::back_inserter(natives), &Type::native);
  return natives;
}

}  // namespace

const char* typeKindToString(TypeKind kind) {
  constexpr std::array names{"AnyType",     "NoneType",   "BoolType",      "IntType",       "FloatType",
                             "ComplexType", "NumberType", "StringType",    "DeviceObjType", "TensorType",
                             "ListType",    "TupleType",  "DictType",      "OptionalType",  "UnionType",
                             "FutureType",  "ClassType",  "InterfaceType", "EnumType"};
  static_assert(names.size() == kinds.size());
  return names.at(static_cast<size_t>(kind));
}

Type::Type(std::shared_ptr<const relight::Type> type) : type_(std::move(type)) {
  const bool is_named_tuple = type_->is(Kind::Tuple) && !type_->name().empty();
  if (is_named_tuple || type_->as_class()) name_ = type_->name();
  if (!is_named_tuple) return;
  std::vector<Argument> fields;
  for (size_t i = 0; i < type_->fields().size(); ++i) fields.emplace_back(type_->fields()[i], containedType(i));
  fields_ = std::make_shared<FunctionSchema>(name_->name(), "", std::move(fields), std::vector<Argument>());
}

TypePtr TupleType::createNamed(const std::optional<QualifiedName>& name, const std::vector<std::string>& fields,
                               const std::vector<TypePtr>& types) {
  TORCH_CHECK(name && fields.size() == types.size(), "a named tuple needs a name, and a type for each field");
  return wrap(relight::Type::named_tuple(name->qualifiedName(), fields, natives_of(types)));
}

TypePtr Type::create(TypeKind kind, const std::vector<TypePtr>& parts) {
  const Kind own_kind = kinds.at(static_cast<size_t>(kind));
  if (kind <= TypeKind::TensorType) return wrap(relight::Type::of(own_kind));
  TORCH_CHECK(kind <= TypeKind::OptionalType &&
                  (kind == TypeKind::TupleType || parts.size() == (kind == TypeKind::DictType ? 2 : 1)),
              "no such type can be made of ", parts.size(), " parts");
  const std::vector<relight::TypePtr> own_parts = natives_of(parts);
  return wrap(own_kind == Kind::Optional ? relight::Type::optional(own_parts[0])
                                         : relight::Type::composed(own_kind, own_parts));
}

TypeKind Type::kind() const {
  const auto* const found = std::ranges::find(kinds, type_->kind());
  return found == kinds.end() ? TypeKind::AnyType : static_cast<TypeKind>(found - kinds.begin());
}

std::vector<TypePtr> Type::containedTypes() const {
  std::vector<TypePtr> parts;
  for (const relight::TypePtr& part : type_->parts()) parts.push_back(wrap(part));
  return parts;
}

TypePtr Type::containedType(size_t index) const {
  TORCH_CHECK(index < type_->parts().size(), "the type ", *this, " has no part number ", index);
  return wrap(type_->parts()[index]);
}

bool Type::is_module() const { return type_->as_class() && type_->as_class()->is_module(); }

size_t Type::numAttributes() const { return class_of(*this).attributes().size(); }

bool Type::hasAttribute(const std::string& name) const { return class_of(*this).find_slot(name).has_value(); }

const std::string& Type::getAttributeName(size_t slot) const { return class_of(*this).attributes().at(slot).name; }

TypePtr Type::getAttribute(size_t slot) const { return wrap(class_of(*this).attributes().at(slot).type); }

TypePtr Type::getAttribute(const std::string& name) const {
  return getAttribute(guarded([&] { return class_of(*this).slot(name); }));
}

bool Type::isSubtypeOf(const Type& other) const { return relight::is_subtype(*type_, *other.type_); }

std::string Type::str() const { return relight::to_string(*type_); }

std::string Type::annotation_str() const { return relight::annotation(*type_); }

bool Type::operator==(const Type& other) const { return relight::same_type(*type_, *other.type_); }

}  // namespace c10::inline on_relight
