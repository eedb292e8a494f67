#include "frontend/script/frozen_objects.h"

#include <map>

#include "ir/graph/graph_builder.h"
#include "ir/values/custom_class.h"

namespace relight {
namespace {

bool holds_custom(const IValue& value) {
  bool holds = false;
  for_each_value(value, [&](const IValue& part) { holds = holds || is_custom(part); });
  return holds;
}

/// Returns the name of a new attribute of `self`.
std::string add_attribute(Object& self, const IValue& value, const TypePtr& type) {
  std::string name = fmt::format("_constant{}", self.slots.size());
  while (self.type->find_slot(name)) name += '_';
  std::const_pointer_cast<ClassType>(self.type)->add_attribute({name, type});
  self.slots.push_back(value);
  return name;
}

}  // namespace

void thaw_custom_objects(const Module& module) {
  std::map<const void*, std::string> names;
  for (const Function* method : module.type().methods()) {
    for_each_node(method->graph().block(), [&](JitNode* node) {
      const IValue* value = node->is_a(prim::constant) ? constant_of(node->output()) : nullptr;
      if (!value || !holds_custom(*value)) return;
      const TypePtr type = node->output()->type();
      std::string& name = names[value->identity()];
      if (name.empty() || !value->identity()) name = add_attribute(*module.self, *value, type);
      JitNode* read = GraphBuilder(node).node(prim::get_attr, {method->graph().inputs()[0]});
      node->output()->replace_all_uses_with(read->s_(attr::name, name)->add_output(type));
      node->destroy();
    });
  }
}

}  // namespace relight
