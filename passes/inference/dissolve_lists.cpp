#include "passes/inference/dissolve_lists.h"

#include "passes/analysis/alias_analysis.h"
#include "passes/calls.h"

namespace relight {
namespace {

bool is_new_list(const Value& value) {
  return value.node()->is_a(prim::list_construct) && !value.node()->is_unresolved();
}

bool absorb_appends(const Graph& graph) {
  std::vector<bool> is_used(graph.value_count());
  bool has_changed = false;
  const std::function<void(const Block&)> walk = [&](const Block& block) {
    for (JitNode* node : block.nodes()) {
      Value* list = calls(*node, "aten::append") ? node->input() : nullptr;
      if (list && is_new_list(*list) && list->node()->owner() == &block && !is_used[list->id()] &&
          node->input(1) != list) {
        is_used[node->input(1)->id()] = true;
        list->node()->insert_before(node);
        list->node()->add_input(node->input(1));
        replace_node(*node, {list});
        has_changed = true;
        continue;
      }
      for (const Value* input : node->inputs()) is_used[input->id()] = true;
      for (const Block* inner : node->blocks()) walk(*inner);
    }
    for (const Value* output : block.outputs()) is_used[output->id()] = true;
  };
  walk(graph.block());
  return has_changed;
}

/// The values that the outputs of `node` are, if its first input is a list of `items`; or none.
Values results_of(JitNode& node, const Values& items) {
  const auto count = std::ssize(items);
  if (node.is_a(prim::list_unpack) && node.outputs().size() == items.size()) return items;
  if (calls(node, "aten::len")) return {GraphBuilder(&node).constant(count)};
  const IValue* index = calls(node, "aten::__getitem__") ? constant_of(node.input(1)) : nullptr;
  if (!index || index->to_int() < -count || index->to_int() >= count) return {};
  return {items[index->to_int() + (index->to_int() < 0 ? count : 0)]};
}

}  // namespace

bool dissolve_lists(Graph& graph) {
  bool has_changed = absorb_appends(graph);
  const AliasAnalysis aliases(graph);
  for_each_node(graph.block(), [&](JitNode* node) {
    if (node->inputs().empty() || !is_new_list(*node->input()) || aliases.may_be_written(node->input())) return;
    const Values results = results_of(*node, node->input()->node()->inputs());
    if (results.empty()) return;
    replace_node(*node, results);
    has_changed = true;
  });
  return has_changed;
}

}  // namespace relight
