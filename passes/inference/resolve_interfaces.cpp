#include "passes/inference/resolve_interfaces.h"

#include "ir/graph/module.h"
#include "passes/analysis/state_analysis.h"

namespace relight {

bool resolve_interfaces(const Unit& unit) {
  Values interfaces;
  for (const Graph* graph : unit.graphs) {
    for_each_node(graph->block(), [&](JitNode* node) {
      if (node->is_a(prim::get_attr) && node->output()->type()->is(TypeKind::Interface))
        interfaces.push_back(node->output());
    });
  }
  if (interfaces.empty()) return false;

  const StateAnalysis state(unit);
  bool has_changed = false;
  for (Value* value : interfaces) {
    const Object* submodule = state.object_of(value);
    if (!submodule) continue;
    value->set_type(submodule->type);
    has_changed = true;
  }
  return has_changed;
}

}  // namespace relight
