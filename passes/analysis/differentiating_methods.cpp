#include "passes/analysis/differentiating_methods.h"

#include <algorithm>

#include "ir/graph/graph.h"
#include "ir/graph/reach.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

/// Whether `function` itself asks for a gradient, or for one to be kept.
bool reads_history(const Function& function) {
  bool reads = false;
  for_each_node(function.graph().block(), [&](const JitNode* node) {
    reads = reads || (node->schema() && operator_of(*node)->traits.reads_history);
  });
  return reads;
}

}  // namespace

std::set<std::string> differentiating_methods(const Module& module, const std::vector<std::string>& methods) {
  std::set<std::string> names;
  if (std::ranges::all_of(module.units, [](const auto& unit) { return std::ranges::none_of(*unit, reads_history); }))
    return names;
  for (const std::string& method : methods) {
    const Reach reach(module, {method});
    if (std::ranges::any_of(reach.functions(), [](const Function* function) { return reads_history(*function); }))
      names.insert(method);
  }
  return names;
}

}  // namespace relight
