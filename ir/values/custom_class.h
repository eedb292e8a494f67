#pragma once

#include <functional>
#include <optional>
#include <string>
#include <typeinfo>

#include "ir/types/symbol.h"
#include "ir/values/class_type.h"

/// Classes that a plug-in writes in C++. Their objects have no attributes but an `Object::instance`, and their methods
/// are operators, which take the object first. runtime/class.h defines both.
namespace relight {

/// What the names of such classes start with, as in `__torch__.torch.classes.lab.RunningSum`.
inline constexpr std::string_view custom_class_prefix = "__torch__.torch.classes.";

struct CustomClass {
  const std::type_info* instance_type;

  // These are null if the class has no pickling.
  TypePtr state_type;
  std::function<IValue(const IValue& object)> get_state;
  std::function<std::shared_ptr<void>(const IValue& state)> make_instance;
};

/// Whether `type` names a custom class. It need not be defined, and is not in a schema.
bool is_custom(const Type& type);
inline bool is_custom(const IValue& value) { return value.is(IValue::Kind::Object) && value.to_object()->type->custom; }

/// The name of the operator that is `method` of the custom class `owner`.
Symbol method_operator(std::string_view owner, std::string_view method);
/// The reverse, or nothing if `op` is no method of `owner`.
std::optional<std::string> method_name(const Type& owner, Symbol op);

/// What archives hold for a custom object, and from which it is copied. Throws an `ErrorKind::Unsupported` error if its
/// class has no pickling.
IValue custom_state(const IValue& object);
/// Gives `object` a new instance. Throws likewise, or if `state` is of the wrong type.
void restore_custom(Object& object, const IValue& state);

/// As `deep_copy`, but each custom object stays the same object, and so needs no pickling.
IValue deep_copy_around_custom(const IValue& value, const std::function<Tensor(const Tensor&)>& map_tensor);

}  // namespace relight
