#include "passes/inference/dissolve_tuples.h"

#include "passes/calls.h"

namespace relight {
namespace {

/// The values that the outputs of `node` are, or none.
Values items_read_by(const JitNode& node) {
  const bool reads_tuple = node.is_a(prim::tuple_unpack) || node.is_a(prim::tuple_index);
  if (!reads_tuple || !node.input()->node()->is_a(prim::tuple_construct)) return {};
  const Values& items = node.input()->node()->inputs();
  if (node.is_a(prim::tuple_unpack)) return items;
  const IValue* index = constant_of(node.input(1));
  if (!index || index->to_int() < -std::ssize(items) || index->to_int() >= std::ssize(items)) return {};
  return {items[index->to_int() + (index->to_int() < 0 ? std::ssize(items) : 0)]};
}

}  // namespace

bool dissolve_tuples(Graph& graph) {
  bool has_changed = false;
  for_each_node(graph.block(), [&](JitNode* node) {
    const Values items = items_read_by(*node);
    if (items.empty() || items.size() != node->outputs().size()) return;
    replace_node(*node, items);
    has_changed = true;
  });
  return has_changed;
}

}  // namespace relight
