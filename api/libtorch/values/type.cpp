#include "api/libtorch/include/type.h"

#include "api/libtorch/native.h"

namespace c10::inline on_relight {
namespace {

using Kind = relight::TypeKind;

/// Relight's kind for each `TypeKind`, in that order.
constexpr std::array kinds{Kind::Any,     Kind::None,   Kind::Bool,      Kind::Int,      Kind::Float,
                           Kind::Complex, Kind::Number, Kind::String,    Kind::Device,   Kind::Tensor,
                           Kind::List,    Kind::Tuple,  Kind::Dict,      Kind::Optional, Kind::Union,
                           Kind::Future,  Kind::Class,  Kind::Interface, Kind::Enum};

}  // namespace

TypePtr Type::create(TypeKind kind, const std::vector<TypePtr>& parts) {
  using relight::libtorch::wrap;
  const Kind own_kind = kinds.at(static_cast<size_t>(kind));
  if (kind <= TypeKind::TensorType) return wrap(relight::Type::of(own_kind));
  TORCH_CHECK(kind <= TypeKind::OptionalType &&
                  (kind == TypeKind::TupleType || parts.size() == (kind == TypeKind::DictType ? 2 : 1)),
              "no such type can be made of ", parts.size(), " parts");
  std::vector<relight::TypePtr> own_parts;
  std::ranges::transform(parts, std::back_inserter(own_parts), &Type::native);
  return wrap(own_kind == Kind::Optional ? relight::Type::optional(own_parts[0])
                                         : relight::Type::composed(own_kind, std::move(own_parts)));
}

TypeKind Type::kind() const {
  const auto* const found = std::ranges::find(kinds, type_->kind());
  return found == kinds.end() ? TypeKind::AnyType : static_cast<TypeKind>(found - kinds.begin());
}

std::vector<TypePtr> Type::containedTypes() const {
  std::vector<TypePtr> parts;
  for (const relight::TypePtr& part : type_->parts()) parts.push_back(relight::libtorch::wrap(part));
  return parts;
}

bool Type::isSubtypeOf(const Type& other) const { return relight::is_subtype(*type_, *other.type_); }

std::string Type::str() const { return relight::to_string(*type_); }

std::string Type::annotation_str() const { return relight::annotation(*type_); }

bool Type::operator==(const Type& other) const { return relight::same_type(*type_, *other.type_); }

}  // namespace c10::inline on_relight
