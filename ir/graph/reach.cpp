#include "ir/graph/reach.h"

#include <map>
#include <unordered_set>

#include "ir/graph/graph.h"

namespace relight {

class Reach::Finder {
 public:
  Finder(Reach& reach, const Module& module) : reach_(reach), root_(module.self) { visit(*root_->type); }

  void add(const Function& function) {
    if (reach_.names_.insert(function.qualified_name()).second) reach_.functions_.push_back(&function);
  }

  /// An attribute can hold an object of a new class, which can fit an interface, whose methods read more attributes.
  void complete() {
    for (size_t next = 0; next < reach_.functions_.size();) {
      for (; next < reach_.functions_.size(); ++next) visit(reach_.functions_[next]->graph());
      visit_objects();
      match_interfaces();
    }
  }

 private:
  void add_attribute(const ClassType& owner, const std::string& name) {
    if (reach_.attributes_.emplace(owner.name(), name).second) visit(*owner.attributes()[owner.slot(name)].type);
  }

  void add_all_attributes(const ClassType& type) {
    for (const ClassType::Attribute& attribute : type.attributes()) add_attribute(type, attribute.name);
  }

  void visit(const Type& type) {
    for (const TypePtr& part : type.parts()) visit(*part);
    if (type.callee()) add(*type.callee());
    const ClassType* named = type.as_class();
    if (!named || !classes_.emplace(type.name(), named).second) return;
    if (!type.is(TypeKind::Class) || named->is_module()) return;
    add_all_attributes(*named);
    for (const Function* method : named->methods()) {
      if (!is_pickling_method(method->name())) add(*method);
    }
  }

  void visit(const Graph& graph) {
    for (const Value* input : graph.inputs()) visit(*input->type());
    for_each_node(graph.block(), [&](const JitNode* node) {
      for (const Value* output : node->outputs()) visit(*output->type());
      if (node->inputs().empty() || !node->input()->type()->is(TypeKind::Class)) return;
      // By name, since graphs know the root by the type that it had before its methods were optimized.
      const ClassType& owner = *classes_.at(node->input()->type()->name());
      if (node->is_a(prim::get_attr) || node->is_a(prim::set_attr)) add_attribute(owner, node->s(attr::name));
      if (node->is_a(prim::call_method)) add(owner.method(node->s(attr::name)));
      if (node->is_a(prim::container_index)) add_all_attributes(owner);
    });
  }

  void visit_objects() {
    std::vector<const Object*> pending{root_.get()};
    std::unordered_set<const Object*> seen{root_.get()};
    const auto add_object = [&](const IValue& value) {
      if (value.is(IValue::Kind::Object) && seen.insert(value.to_object().get()).second)
        pending.push_back(value.to_object().get());
    };
    while (!pending.empty()) {
      const Object& object = *pending.back();
      pending.pop_back();
      visit(*object.type);
      for (size_t slot = 0; slot < object.slots.size(); ++slot) {
        if (!reach_.has_attribute(*object.type, object.type->attributes()[slot].name)) continue;
        const IValue& value = object.slots[slot];
        value.is(IValue::Kind::Object) ? add_object(value) : for_each_value(value, add_object);
      }
    }
  }

  void match_interfaces() {
    for (const auto& [interface_name, interface] : classes_) {
      if (!interface->is(TypeKind::Interface)) continue;
      for (const auto& [name, type] : classes_) {
        if (!type->is(TypeKind::Class) || !is_subtype(*type, *interface)) continue;
        for (const Function* method : interface->methods()) add(type->method(method->name()));
      }
    }
  }

  Reach& reach_;
  std::shared_ptr<Object> root_;
  std::map<std::string, const ClassType*> classes_;
};

Reach::Reach(const Module& module, const std::vector<std::string>& methods) {
  Finder finder(*this, module);
  for (const std::string& method : methods) finder.add(module.type().method(method));
  finder.complete();
}

}  // namespace relight
