// The members of types that must know what a `Function` is.

#include "ir/graph/module.h"

#include <algorithm>

namespace relight {

TypePtr Type::function(const Function& function) {
  std::shared_ptr<Type> type = make(TypeKind::Function, function.qualified_name().str());
  type->callee_ = &function;
  return type;
}

const Function* ClassType::find_method(std::string_view method) const {
  const auto found = std::ranges::find(methods_, method, &Function::name);
  return found == methods_.end() ? nullptr : *found;
}

const Function& ClassType::method(std::string_view method) const {
  const Function* found = find_method(method);
  if (!found) fail("{} has no method '{}'", name(), method);
  return *found;
}

void ClassType::set_method(const Function& method) {
  const auto found = std::ranges::find(methods_, method.name(), &Function::name);
  (found == methods_.end() ? methods_.emplace_back() : *found) = &method;
}

bool ClassType::is_implemented_by(const Type& type) const {
  const ClassType* other = type.as_class();
  return other &&
         std::ranges::all_of(methods_, [&](const Function* wanted) { return other->find_method(wanted->name()); });
}

}  // namespace relight
