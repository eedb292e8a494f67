#include "ir/types/type.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ir/support/limits.h"

namespace relight {
namespace {

constexpr std::array<std::string_view, 11> simple_names{"Any",     "Never",  "NoneType", "bool",   "int",   "float",
                                                        "complex", "Scalar", "str",      "Device", "Tensor"};

bool is_union(const Type& type) { return type.is(TypeKind::Optional) || type.is(TypeKind::Union); }

template <class Relation>
bool all_parts(const Type& a, const Type& b, Relation holds) {
  return std::ranges::equal(a.parts(), b.parts(), [&](const TypePtr& x, const TypePtr& y) { return holds(*x, *y); });
}

void add_alternative(std::vector<TypePtr>& alternatives, const TypePtr& type) {
  if (is_union(*type)) {
    for (const TypePtr& part : type->parts()) add_alternative(alternatives, part);
    if (type->is(TypeKind::Optional)) add_alternative(alternatives, Type::of(TypeKind::None));
  } else if (std::ranges::none_of(alternatives, [&](const TypePtr& known) { return same_type(*type, *known); })) {
    alternatives.push_back(type);
  }
}

/// Types share their parts, so a few lines of code could make one that no walk would ever finish.
void check_extent(const Type& type, int64_t depth, int64_t& parts) {
  check_limit(&Limits::nesting, depth, "the depth of a type");
  check_limit(&Limits::type_parts, parts += std::ssize(type.parts()), "the size of a type");
  for (const TypePtr& part : type.parts()) {
    if (!part->parts().empty()) check_extent(*part, depth + 1, parts);
  }
}

TypePtr checked(TypePtr type) {
  int64_t parts = 0;
  check_extent(*type, 1, parts);
  return type;
}

std::string joined_parts(const Type& type, std::string (*spell)(const Type&)) {
  std::string text;
  for (const TypePtr& part : type.parts()) text += (text.empty() ? "" : ", ") + spell(*part);
  return text;
}

std::string tensor_text(const Type& type) {
  const Geometry& geometry = type.geometry();
  std::string inside = fmt::format("{}", fmt::join(geometry.sizes, ", "));
  if (geometry != Geometry::contiguous(geometry.sizes)) inside += fmt::format(", strides={}", geometry.strides);
  return fmt::format("{}({})", type.dtype(), inside);
}

}  // namespace

std::shared_ptr<Type> Type::make(TypeKind kind, std::string name) {
  struct Constructible : Type {
    Constructible(TypeKind kind, std::string name) : Type(kind, std::move(name)) {}
  };
  return std::make_shared<Constructible>(kind, std::move(name));
}

const TypePtr& Type::of(TypeKind kind) {
  static const auto types = [] {
    std::array<TypePtr, simple_names.size()> all;
    for (size_t i = 0; i < all.size(); ++i) all[i] = make(static_cast<TypeKind>(i), std::string(simple_names[i]));
    return all;
  }();
  return types.at(static_cast<size_t>(kind));
}

TypePtr Type::named(TypeKind kind, std::string name) { return make(kind, std::move(name)); }

TypePtr Type::composed(TypeKind kind, std::vector<TypePtr> parts) {
  std::shared_ptr<Type> type = make(kind);
  type->parts_ = std::move(parts);
  return checked(std::move(type));
}

TypePtr Type::union_of(const std::vector<TypePtr>& alternatives) {
  std::vector<TypePtr> parts;
  for (const TypePtr& alternative : alternatives) {
    if (alternative->is(TypeKind::Any)) return alternative;
    add_alternative(parts, alternative);
  }
  if (parts.size() == 1) return parts[0];
  if (parts.size() == 2 && std::erase_if(parts, [](const TypePtr& part) { return part->is(TypeKind::None); }) == 1) {
    return composed(TypeKind::Optional, std::move(parts));
  }
  return composed(TypeKind::Union, std::move(parts));
}

TypePtr Type::named_tuple(std::string name, std::vector<std::string> fields, std::vector<TypePtr> elements) {
  std::shared_ptr<Type> type = make(TypeKind::Tuple, std::move(name));
  type->fields_ = std::move(fields);
  type->parts_ = std::move(elements);
  return checked(std::move(type));
}

TypePtr Type::tensor(DType dtype, Geometry geometry) {
  std::shared_ptr<Type> type = make(TypeKind::Tensor);
  type->is_shaped_ = true;
  type->dtype_ = dtype;
  type->geometry_ = std::move(geometry);
  type->geometry_.offset = 0;
  return type;
}

bool Type::may_contain(TypeKind kind) const {
  if (is(kind) || is(TypeKind::Any) || is(TypeKind::Class) || is(TypeKind::Interface)) return true;
  return std::ranges::any_of(parts_, [&](const TypePtr& part) { return part->may_contain(kind); });
}

bool same_type(const Type& a, const Type& b) {
  if (&a == &b) return true;
  if (a.kind() != b.kind()) return false;
  if (a.is(TypeKind::Union)) return is_subtype(a, b) && is_subtype(b, a);
  return a.kind() >= TypeKind::Class ? a.name() == b.name() : all_parts(a, b, same_type);
}

bool is_subtype(const Type& from, const Type& to) {
  if (&from == &to || from.is(TypeKind::Never) || to.is(TypeKind::Any)) return true;
  if (is_union(from)) {
    if (from.is(TypeKind::Optional) && !is_subtype(*Type::of(TypeKind::None), to)) return false;
    return std::ranges::all_of(from.parts(), [&](const TypePtr& part) { return is_subtype(*part, to); });
  }
  switch (to.kind()) {
    case TypeKind::Number: return from.kind() >= TypeKind::Int && from.kind() <= TypeKind::Number;
    case TypeKind::Optional: return from.is(TypeKind::None) || is_subtype(from, *to.element());
    case TypeKind::Union:
      return std::ranges::any_of(to.parts(), [&](const TypePtr& part) { return is_subtype(from, *part); });
    case TypeKind::Tuple:
    case TypeKind::Future: return from.kind() == to.kind() && all_parts(from, to, is_subtype);
    case TypeKind::Interface: return to.is_implemented_by(from);
    case TypeKind::Opaque:
      if (to.name() == "AnyEnumType") return from.is(TypeKind::Enum);
      if (to.name() == "AnyListType") return from.is(TypeKind::List);
      if (to.name() == "AnyTupleType") return from.is(TypeKind::Tuple);
      if (to.name() == "AnyClassType") return from.is(TypeKind::Class);
      [[fallthrough]];
    default: return same_type(from, to);
  }
}

TypePtr join(const TypePtr& a, const TypePtr& b) {
  if (a == b || b->is(TypeKind::Never)) return a;
  if (is_subtype(*b, *a)) return unshaped(a);
  if (is_subtype(*a, *b)) return unshaped(b);
  if (a->is(TypeKind::Tuple) && b->is(TypeKind::Tuple) && a->parts().size() == b->parts().size()) {
    std::vector<TypePtr> parts;
    std::ranges::transform(a->parts(), b->parts(), std::back_inserter(parts), join);
    return Type::tuple(std::move(parts));
  }
  return Type::union_of({unshaped(a), unshaped(b)});
}

TypePtr unshaped(const TypePtr& type) {
  if (type->is(TypeKind::Tensor)) return Type::of(TypeKind::Tensor);
  std::vector<TypePtr> parts;
  std::ranges::transform(type->parts(), std::back_inserter(parts), unshaped);
  return parts == type->parts() ? type : Type::composed(type->kind(), std::move(parts));
}

std::string to_string(const Type& type) {
  switch (type.kind()) {
    case TypeKind::Tensor: return type.is_shaped() ? tensor_text(type) : "Tensor";
    case TypeKind::List: return to_string(*type.element()) + "[]";
    case TypeKind::Optional: return to_string(*type.element()) + "?";
    case TypeKind::Tuple: return "(" + joined_parts(type, to_string) + ")";
    case TypeKind::Dict: return "Dict(" + joined_parts(type, to_string) + ")";
    case TypeKind::Union: return "Union(" + joined_parts(type, to_string) + ")";
    case TypeKind::Future: return "Future(" + joined_parts(type, to_string) + ")";
    case TypeKind::Interface: return "Interface<" + type.name() + ">";
    case TypeKind::Enum: return "Enum<" + type.name() + ">";
    case TypeKind::Function: return "Function<" + type.name() + ">";
    default: return type.name();
  }
}

std::string annotation(const Type& type) {
  const auto generic = [&](std::string_view name) {
    return fmt::format("{}[{}]", name, joined_parts(type, annotation));
  };
  switch (type.kind()) {
    case TypeKind::Tensor: return "Tensor";
    case TypeKind::Number: return "number";
    case TypeKind::List: return generic("List");
    case TypeKind::Optional: return generic("Optional");
    case TypeKind::Tuple: return type.name().empty() ? generic("Tuple") : type.name();
    case TypeKind::Dict: return generic("Dict");
    case TypeKind::Union: return generic("Union");
    case TypeKind::Future: return generic("Future");
    default: return type.name();
  }
}

}  // namespace relight
