#include "passes/analysis/derivative_order.h"

#include <algorithm>
#include <ranges>

#include "ir/graph/graph.h"
#include "ir/graph/reach.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

/// The nodes of `functions` that ask for a gradient, or for one to be kept.
std::vector<const JitNode*> readers_of_history(const auto& functions) {
  std::vector<const JitNode*> readers;
  for (const Function& function : functions) {
    for_each_node(function.graph().block(), [&](const JitNode* node) {
      if (node->schema() && operator_of(*node)->traits.reads_history) readers.push_back(node);
    });
  }
  return readers;
}

std::vector<const JitNode*> readers_of_history(const Module& module, const std::string& method) {
  const Reach reach(module, {method});
  return readers_of_history(reach.functions() | std::views::transform([](const Function* f) { return std::cref(*f); }));
}

bool may_create_graph(const JitNode* reader) {
  const std::optional<size_t> argument = reader->schema()->find_argument("create_graph");
  if (!argument) return false;
  const IValue* value = constant_of(reader->input(*argument));
  return !value || value->to_bool();
}

bool may_run_again(const JitNode& node, const Graph& entry) {
  const JitNode* const outer = node.owner()->owner();
  return outer ? outer->is_a(prim::loop) || may_run_again(*outer, entry) : &node.graph() != &entry;
}

}  // namespace

std::set<std::string> differentiating_methods(const Module& module, const std::vector<std::string>& methods) {
  std::set<std::string> names;
  if (std::ranges::all_of(module.units, [](const auto& unit) { return readers_of_history(*unit).empty(); }))
    return names;
  for (const std::string& method : methods) {
    if (!readers_of_history(module, method).empty()) names.insert(method);
  }
  return names;
}

bool differentiates_twice(const Module& module, const std::string& method) {
  const std::vector<const JitNode*> readers = readers_of_history(module, method);
  return std::ranges::any_of(readers, may_create_graph) &&
         (readers.size() > 1 || may_run_again(*readers[0], module.type().method(method).graph()));
}

}  // namespace relight
