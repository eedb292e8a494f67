#include "ir/values/custom_class.h"

#include "ir/values/conform.h"
#include "ir/values/packed_layer.h"

namespace relight {
namespace {

const CustomClass& pickling_of(const Object& object) {
  if (!object.type->custom->get_state) {
    fail(ErrorKind::Unsupported, "an object of {} cannot be loaded, copied or saved, since its class has no pickling",
         object.type->name());
  }
  return *object.type->custom;
}

}  // namespace

bool is_custom(const Type& type) {
  return type.is(TypeKind::Class) && type.name().starts_with(custom_class_prefix) && !is_packed(type);
}

Symbol method_operator(std::string_view owner, std::string_view method) {
  const QualifiedName name{std::string(owner)};
  return Symbol::in("classes", fmt::format("{}__{}__{}", name.prefix().name(), name.name(), method));
}

std::optional<std::string> method_name(const Type& owner, Symbol op) {
  if (!is_custom(owner)) return std::nullopt;
  const std::string stem = method_operator(owner.name(), "").str();
  return op.str().starts_with(stem) ? std::optional(op.str().substr(stem.size())) : std::nullopt;
}

IValue custom_state(const IValue& object) { return pickling_of(*object.to_object()).get_state(object); }

void restore_custom(Object& object, const IValue& state) {
  const CustomClass& custom = pickling_of(object);
  const std::optional<IValue> fitted = conform(state, custom.state_type);
  if (!fitted) {
    fail("the state of {} must be {}, but is {}", object.type->name(), annotation(*custom.state_type),
         annotation(*state.type()));
  }
  object.instance = custom.make_instance(*fitted);
}

}  // namespace relight
