#include "passes/inference/freeze_attributes.h"

#include "ir/graph/graph_builder.h"
#include "ir/graph/module.h"
#include "ir/values/packed_layer.h"
#include "passes/analysis/state_analysis.h"

namespace relight {
namespace {

bool holds_object(const IValue& value) {
  bool found = false;
  for_each_value(value,
                 [&](const IValue& part) { found = found || (part.is(IValue::Kind::Object) && !is_packed(part)); });
  return found;
}

bool mark_constant(JitNode& node, const StateAnalysis& state) {
  const bool is_written = node.has_attribute(attr::value) && state.is_written(node.ival(attr::value));
  if (is_written == node.has_attribute(attr::written)) return false;
  node.remove_attribute(attr::written);
  if (is_written) node.i_(attr::written, 1);
  return true;
}

bool freeze(JitNode& read, const StateAnalysis& state) {
  if (const Object* submodule = state.object_of(read.output()); submodule && !is_packed(*submodule->type)) return false;
  const Object* owner = state.object_of(read.input());
  if (!owner) return false;
  const size_t slot = owner->type->slot(read.s(attr::name));
  if (state.is_state(*owner, slot) || holds_object(owner->slots[slot])) return false;
  read.output()->replace_all_uses_with(GraphBuilder(&read).constant(owner->slots[slot]));
  read.destroy();
  return true;
}

}  // namespace

bool freeze_attributes(const Unit& unit) {
  const StateAnalysis state(unit);
  bool has_changed = false;
  for (const Graph* graph : unit.graphs) {
    for_each_node(graph->block(), [&](JitNode* node) {
      if (node->is_a(prim::constant)) has_changed |= mark_constant(*node, state);
      if (node->is_a(prim::get_attr)) has_changed |= freeze(*node, state);
    });
  }
  return has_changed;
}

}  // namespace relight
