#include "ir/values/conform.h"

#include "ir/support/limits.h"
#include "ir/values/custom_class.h"

namespace relight {
namespace {

using Kind = IValue::Kind;

/// The type that `Any` gives a value: a container's comes from its contents.
TypePtr inferred_type(const IValue& value) {
  if (value.kind() < Kind::List) return unshaped(value.type());
  const Nested nested;
  const auto common = [](const auto& items, auto project, TypeKind if_empty) {
    TypePtr type = Type::of(items.empty() ? if_empty : TypeKind::Never);
    for (const auto& item : items) type = join(type, inferred_type(std::invoke(project, item)));
    return type;
  };
  if (value.is(Kind::List) && value.to_list().element_type->is(TypeKind::Any)) {
    return Type::list(common(value.items(), std::identity(), TypeKind::Tensor));
  }
  if (value.is(Kind::Dict) && value.to_dict().value_type->is(TypeKind::Any)) {
    const auto& entries = value.to_dict().entries();
    return Type::dict(common(entries, &Dict::Entry::first, TypeKind::String),
                      common(entries, &Dict::Entry::second, TypeKind::Tensor));
  }
  if (!value.is(Kind::Tuple) || value.to_tuple().named_type) return unshaped(value.type());
  std::vector<TypePtr> parts;
  for (const IValue& item : value.items()) parts.push_back(inferred_type(item));
  return Type::tuple(std::move(parts));
}

/// PyTorch saves a container whose annotation names another custom class than its items have, and loads it again.
/// That is safe, since each method checks the class of its object.
std::optional<IValue> conform_item(const IValue& item, const TypePtr& type) {
  return is_custom(item) && is_custom(*type) ? std::optional(item) : conform(item, type);
}

std::optional<IValue> conform_sequence(const IValue& value, const TypePtr& type) {
  const bool wants_tuple = type->is(TypeKind::Tuple);
  if (!value.is(Kind::List) && !value.is(Kind::Tuple)) return std::nullopt;
  if (wants_tuple && value.items().size() != type->parts().size()) return std::nullopt;
  const Nested nested;
  std::vector<IValue> items;
  for (const IValue& item : value.items()) {
    std::optional<IValue> fitted = conform_item(item, type->parts()[wants_tuple ? items.size() : 0]);
    if (!fitted) return std::nullopt;
    items.push_back(std::move(*fitted));
  }
  if (wants_tuple) return std::make_shared<const Tuple>(Tuple{std::move(items), type->name().empty() ? nullptr : type});
  if (value.is(Kind::Tuple)) return IValue::list(type->element(), std::move(items));
  value.to_list() = {type->element(), std::move(items)};
  return value;
}

std::optional<IValue> conform_dict(const IValue& value, const Type& type) {
  if (!value.is(Kind::Dict)) return std::nullopt;
  const Nested nested;
  Dict fitted(type.parts()[0], type.parts()[1]);
  for (const auto& [key, item] : value.to_dict().entries()) {
    const std::optional<IValue> new_key = conform(key, fitted.key_type);
    std::optional<IValue> new_item = conform_item(item, fitted.value_type);
    if (!new_key || !new_item) return std::nullopt;
    fitted.set(*new_key, std::move(*new_item));
  }
  value.to_dict() = std::move(fitted);
  return value;
}

std::optional<IValue> conform_union(const IValue& value, const TypePtr& type) {
  if (const TypePtr own = inferred_type(value); is_subtype(*own, *type)) return conform(value, own);
  for (const TypePtr& alternative : type->parts()) {
    if (std::optional<IValue> fitted = conform(value, alternative)) return fitted;
  }
  return std::nullopt;
}

}  // namespace

std::optional<IValue> conform(const IValue& value, const TypePtr& type) {
  switch (type->kind()) {
    case TypeKind::Any: {
      const TypePtr own = inferred_type(value);
      return own->may_contain(TypeKind::Any) ? std::optional(value) : conform(value, own);
    }
    case TypeKind::List:
    case TypeKind::Tuple: return conform_sequence(value, type);
    case TypeKind::Dict: return conform_dict(value, *type);
    case TypeKind::Optional: return value.is_none() ? std::optional(value) : conform(value, type->element());
    case TypeKind::Union: return conform_union(value, type);
    case TypeKind::Float:
      if (value.is(Kind::Int) || value.is(Kind::Bool)) return value.to_scalar().to_double();
      break;
    case TypeKind::Int:
      if (value.is(Kind::Bool)) return value.to_scalar().to_int();
      break;
    case TypeKind::Bool:
      if (value.is(Kind::Int)) return value.to_int() != 0;
      break;
    case TypeKind::Complex:
      if (value.is_number()) return value.to_scalar().to_complex();
      break;
    case TypeKind::Device:
      if (value.is(Kind::String)) return Device::parse(value.to_str());
      break;
    default: break;
  }
  return has_type(value, *type) ? std::optional(value) : std::nullopt;
}

}  // namespace relight
