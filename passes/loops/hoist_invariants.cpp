#include "passes/loops/hoist_invariants.h"

#include <algorithm>
#include <unordered_set>

#include "passes/calls.h"

namespace relight {
namespace {

bool has_any_effects(const JitNode& node) {
  const auto in_block = [](const Block* block) {
    return std::ranges::any_of(block->nodes(), [](const JitNode* inner) { return has_any_effects(*inner); });
  };
  return has_side_effects(node) || std::ranges::any_of(node.blocks(), in_block);
}

/// Returns the invariant nodes in their order. It returns none if there is no call among them, since moving only
/// constants gains nothing.
std::vector<JitNode*> find_invariants(const Block& body, const AliasAnalysis& aliases) {
  std::vector<JitNode*> invariants;
  std::unordered_set<const JitNode*> found;
  const auto is_fixed = [&](const Value* input) {
    return (input->node()->owner() != &body || found.contains(input->node())) && !aliases.may_be_written(input);
  };
  const auto is_fresh = [&](const Value* output) { return must_be_fresh(output, aliases); };
  for (JitNode* node : nodes_before_effects(body)) {
    const bool is_movable = node->schema() || node->is_a(prim::constant) || node->is_a(prim::list_construct) ||
                            node->is_a(prim::tuple_construct);
    if (is_movable && std::ranges::all_of(node->inputs(), is_fixed) && std::ranges::none_of(node->outputs(), is_fresh))
      found.insert(invariants.emplace_back(node));
  }
  if (std::ranges::none_of(invariants, &JitNode::schema)) invariants.clear();
  return invariants;
}

/// Puts `loop` on the branch that is taken if `condition` holds. On the other, it makes no trip.
void guard(JitNode& loop, Value* condition) {
  JitNode& branch = *GraphBuilder(&loop).node(prim::if_, {condition});
  const Block& taken = *branch.add_block();
  const Block& skipped = *branch.add_block();
  loop.insert_before(taken.return_node());
  for (Value* output : loop.outputs()) {
    output->replace_all_uses_with(branch.add_output(output->type()));
    taken.add_output(output);
    skipped.add_output(loop.input(output->index() + 2));
  }
}

}  // namespace

std::vector<JitNode*> nodes_before_effects(const Block& body) {
  std::vector<JitNode*> nodes = body.nodes();
  nodes.erase(std::ranges::find_if(nodes, [](const JitNode* node) { return has_any_effects(*node); }), nodes.end());
  return nodes;
}

bool must_be_fresh(const Value* result, const AliasAnalysis& aliases) {
  return aliases.may_be_written(result) || aliases.may_escape(result);
}

void guard_first_trip(JitNode& loop) {
  const IValue* trips = constant_of(loop.input(0));
  if (!trips || trips->to_int() <= 0) {
    const GraphBuilder builder(&loop);
    guard(loop, emit_operator(builder, "aten::gt", {{loop.input(0), builder.constant(0)}}));
  }
  if (!is_true(loop.input(1))) guard(loop, loop.input(1));
}

bool hoist_invariants(Graph& graph) {
  // All is decided first, since the analysis would not know the results of new branches.
  const AliasAnalysis aliases(graph);
  std::vector<std::pair<JitNode*, std::vector<JitNode*>>> moves;
  for_each_node(graph.block(), [&](JitNode* node) {
    if (!node->is_a(prim::loop)) return;
    if (std::vector<JitNode*> invariants = find_invariants(*node->block(), aliases); !invariants.empty())
      moves.emplace_back(node, std::move(invariants));
  });
  for (const auto& [loop, invariants] : moves) {
    guard_first_trip(*loop);
    for (JitNode* node : invariants) node->insert_before(loop);
  }
  return !moves.empty();
}

}  // namespace relight
