#include "passes/analysis/state_analysis.h"

#include <algorithm>

#include "ir/graph/module.h"
#include "ir/values/custom_class.h"
#include "passes/analysis/alias_analysis.h"

namespace relight {
namespace {

const void* memory_of(const IValue& value) {
  return value.is_tensor() ? value.to_tensor().storage().get() : value.identity();
}

bool may_be_object(const Type& type) { return type.may_contain(TypeKind::Class); }

}  // namespace

StateAnalysis::StateAnalysis(const Unit& unit) : self_(unit.self) {
  if (self_) {
    for_each_value(self_, [&](const IValue& value) {
      if (value.is(IValue::Kind::Object)) objects_.push_back(value.to_object().get());
      if (is_custom(value)) taint(value);
    });
  }
  for (const Graph* graph : unit.graphs) {
    for_each_node(graph->block(), [&](const JitNode* node) {
      if (node->is_a(prim::set_attr)) assigned_names_.insert(node->s(attr::name));
    });
  }
  for (const Graph* graph : unit.graphs) {
    resolve_objects(*graph);
    find_writes(*graph);
  }
}

Object* StateAnalysis::object_of(const Value* value) const {
  const auto found = resolved_.find(value);
  return found == resolved_.end() ? nullptr : found->second;
}

void StateAnalysis::resolve_objects(const Graph& graph) {
  if (!self_) return;
  resolved_[graph.inputs().at(0)] = self_.get();
  for_each_node(graph.block(), [&](const JitNode* node) {
    Object* owner = node->inputs().empty() ? nullptr : object_of(node->input());
    if (owner && node->is_a(prim::unchecked_cast)) resolved_[node->output()] = owner;
    if (owner && node->is_a(prim::get_attr) && !assigned_names_.contains(node->s(attr::name))) {
      const IValue& value = owner->attribute(node->s(attr::name));
      if (value.is(IValue::Kind::Object)) resolved_[node->output()] = value.to_object().get();
    }
  });
}

std::vector<Object*> StateAnalysis::candidates(const Value* value) const {
  if (Object* known = object_of(value)) return {known};
  std::vector<Object*> all;
  if (value->node()->is_a(prim::create_object)) return all;
  std::ranges::copy_if(objects_, std::back_inserter(all),
                       [&](const Object* object) { return same_type(*object->type, *value->type()); });
  return all;
}

void StateAnalysis::taint(const IValue& value) {
  for_each_value(value, [&](const IValue& part) {
    if (part.identity()) tainted_.insert(memory_of(part));
    if (!part.is(IValue::Kind::Object)) return;
    // It may write the tensors that it holds, which other attributes can share.
    if (part.to_object()->instance && part.to_object()->type->custom->get_state)
      taint(states_.emplace_back(custom_state(part)));
    for (size_t slot = 0; slot < part.to_object()->slots.size(); ++slot)
      assigned_.emplace(part.to_object().get(), slot);
  });
}

void StateAnalysis::give_up_on(const Value* object) {
  while (object->node()->is_a(prim::container_index) || object->node()->is_a(prim::unchecked_cast))
    object = object->node()->input();
  if (!self_ || object->node()->is_a(prim::create_object)) return;
  Object* known = object_of(object);
  taint(known ? std::shared_ptr<Object>(self_, known) : self_);
}

void StateAnalysis::find_writes(const Graph& graph) {
  const AliasAnalysis aliases(graph);
  for_each_node(graph.block(), [&](const JitNode* node) {
    if (node->is_a(prim::set_attr)) {
      for (const Object* owner : candidates(node->input()))
        assigned_.emplace(owner, owner->type->slot(node->s(attr::name)));
    } else if (node->is_a(prim::get_attr) && aliases.is_exposed_to_writes(node->output())) {
      for (Object* owner : candidates(node->input())) taint(owner->attribute(node->s(attr::name)));
    } else if (node->is_a(prim::constant) && node->has_attribute(attr::value) &&
               aliases.is_exposed_to_writes(node->output())) {
      taint(node->ival(attr::value));
    } else if (node->is_a(prim::call_method) || node->is_a(prim::call_function)) {
      for (const Value* input : node->inputs()) {
        if (may_be_object(*input->type())) give_up_on(input);
      }
    }
  });
}

bool StateAnalysis::is_written(const IValue& value) const {
  bool is_tainted = false;
  if (!tainted_.empty())
    for_each_value(value, [&](const IValue& part) { is_tainted = is_tainted || tainted_.contains(memory_of(part)); });
  return is_tainted;
}

bool StateAnalysis::is_state(const Object& owner, size_t slot) const {
  return assigned_.contains({&owner, slot}) || is_written(owner.slots[slot]);
}

}  // namespace relight
