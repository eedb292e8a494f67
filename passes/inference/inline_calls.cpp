#include "passes/inference/inline_calls.h"

#include <array>
#include <unordered_map>

#include "ir/budget.h"
#include "ir/graph/attribute_path.h"
#include "ir/graph/module.h"
#include "passes/analysis/alias_analysis.h"

namespace relight {
namespace {

/// Whether it would show, after the call has failed, if the `__exit__` of a class had not run. Modes do not outlast a
/// call, so that of `no_grad`, for one, need not run.
bool must_exit(const ClassType& manager) {
  const Function* exit = manager.find_method("__exit__");
  bool lasts = exit == nullptr;
  if (exit)
    for_each_node(exit->graph().block(), [&](const JitNode* node) { lasts = lasts || has_lasting_effects(*node); });
  return lasts;
}

/// Returns null unless it takes the call's arguments: a class may have an interface's methods with other signatures.
const Function* callee_of(const JitNode& node) {
  const Function* callee = node.is_a(prim::call_function) ? node.input()->type()->callee() : nullptr;
  if (callee || !node.is_a(prim::call_method) || !node.input()->type()->is(TypeKind::Class)) return callee;
  const ClassType& owner = *node.input()->type()->as_class();
  if (node.has_attribute(attr::with) && must_exit(owner)) return nullptr;
  callee = owner.find_method(node.s(attr::name));
  return callee && callee->graph().inputs().size() == node.inputs().size() ? callee : nullptr;
}

/// Finds what inlining would make of graphs, in time that is linear in their own size.
class Forecast {
 public:
  struct Extent {
    int64_t nodes = 0;
    int64_t blocks = 0;  ///< How deep they nest,
    int64_t calls = 0;   ///< and how deep calls do.
  };

  Extent of(const Graph& graph, int64_t callers = 0) {
    check_limit(&Limits::call_depth, callers + 1, "the depth of calls");
    if (const auto known = extents_.find(&graph); known != extents_.end()) return known->second;
    Extent extent = of(graph.block(), callers);
    check_limit(&Limits::call_depth, ++extent.calls, "the depth of calls");
    return extents_[&graph] = extent;
  }

 private:
  Extent of(const Block& block, int64_t callers) {
    check_stack();
    Extent extent;
    const auto add = [&](const Extent& inner, int64_t blocks) {
      extent = {extent.nodes + inner.nodes, std::max(extent.blocks, inner.blocks + blocks),
                std::max(extent.calls, inner.calls)};
      check_limit(&Limits::inlined_nodes, extent.nodes, "the size of its methods with their calls inlined");
      check_limit(&Limits::nesting, extent.blocks, "the depth of its blocks with their calls inlined");
    };
    for (const JitNode* node : block.nodes()) {
      ++extent.nodes;
      for (const Block* inner : node->blocks()) add(of(*inner, callers), 1);
      if (const Function* callee = callee_of(*node)) add(of(callee->graph(), callers + 1), 0);
    }
    return extent;
  }

  std::unordered_map<const Graph*, Extent> extents_;
};

bool inline_call(JitNode& call) {
  const Function* callee = callee_of(call);
  if (!callee) return false;
  checkpoint();
  const bool is_method = call.is_a(prim::call_method);
  const std::shared_ptr<const Scope>& caller = call.location.scope;
  const auto scope = std::make_shared<Scope>(Scope{.caller = caller, .call_site = call.location.range});
  if (is_method) scope->module = attribute_path(*call.input());
  if (!is_method && caller) scope->module = caller->module;

  std::vector<JitNode*> inner_calls;
  const Values arguments(call.inputs().begin() + (is_method ? 0 : 1), call.inputs().end());
  const Values results = splice_copy(callee->graph().block(), arguments, &call, [&](JitNode* copy) {
    if (copy->location.scope && scope->function.empty()) scope->function = copy->location.scope->function;
    copy->location.scope = scope;
    if (callee_of(*copy)) inner_calls.push_back(copy);
  });
  call.output()->replace_all_uses_with(results[0]);
  call.destroy();
  for (JitNode* inner : inner_calls) inline_call(*inner);
  return true;
}

}  // namespace

void check_inlining(std::span<Graph* const> graphs) {
  Forecast forecast;
  int64_t nodes = 0;
  for (const Graph* graph : graphs) {
    nodes += forecast.of(*graph).nodes;
    check_limit(&Limits::inlined_nodes, nodes, "the size of its methods with their calls inlined");
  }
}

bool inline_calls(Graph& graph) {
  check_inlining(std::array{&graph});
  bool has_changed = false;
  for_each_node(graph.block(), [&](JitNode* node) { has_changed |= inline_call(*node); });
  return has_changed;
}

}  // namespace relight
