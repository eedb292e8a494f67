#include "passes/loops/unroll_loops.h"

#include <unordered_map>
#include <unordered_set>

#include "ir/support/limits.h"
#include "passes/calls.h"

namespace relight {
namespace {

/// Gives `body` an input for each value from outside that it reads, and returns those values.
Values close_over(const Block& body) {
  std::unordered_set<const JitNode*> inside{body.param_node()};
  std::unordered_map<const Value*, Value*> stand_ins;
  Values captured;
  const std::function<void(const Block&)> walk = [&](const Block& block) {
    for (JitNode* node = block.param_node(); node; node = node->next()) {
      inside.insert(node);
      for (size_t i = 0; i < node->inputs().size(); ++i) {
        Value* input = node->input(i);
        if (inside.contains(input->node())) continue;
        Value*& stand_in = stand_ins[input];
        if (!stand_in) stand_in = body.add_input(captured.emplace_back(input)->type());
        node->replace_input(i, stand_in);
      }
      for (const Block* inner : node->blocks()) walk(*inner);
    }
  };
  walk(body);
  return captured;
}

bool unroll(JitNode& loop) {
  const Block& body = *loop.block();
  const IValue* trips = constant_of(loop.input(0));
  if (!trips || !is_true(loop.input(1)) || !is_true(body.outputs()[0])) return false;
  int64_t size = 1;
  for_each_node(body, [&](const JitNode* /*node*/) { ++size; });
  const Limits& limits = Limits::current();
  if (trips->to_int() > std::max<int64_t>(limits.unrolled_nodes / size, 1)) return false;
  if (std::cmp_greater(loop.graph().node_count(), limits.inlined_nodes)) return false;

  const Values captured = close_over(body);
  Values carried(loop.inputs().begin() + 2, loop.inputs().end());
  for (int64_t trip = 0; trip < trips->to_int(); ++trip) {
    carried.insert(carried.begin(), GraphBuilder(&loop).constant(trip));
    carried.insert(carried.end(), captured.begin(), captured.end());
    carried = splice_copy(body, carried, &loop);
    carried.erase(carried.begin());
  }
  replace_node(loop, carried);
  return true;
}

/// Inner loops first, so that an outer one is judged by its full size.
bool unroll_within(const Block& block) {
  bool has_changed = false;
  for (JitNode* node : block.nodes()) {
    for (const Block* inner : node->blocks()) has_changed |= unroll_within(*inner);
    if (node->is_a(prim::loop)) has_changed |= unroll(*node);
  }
  return has_changed;
}

}  // namespace

bool unroll_loops(Graph& graph) { return unroll_within(graph.block()); }

}  // namespace relight
