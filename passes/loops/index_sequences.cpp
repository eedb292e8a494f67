#include "passes/loops/index_sequences.h"

#include <algorithm>

#include "passes/analysis/alias_analysis.h"
#include "passes/calls.h"

namespace relight {
namespace {

bool is_only_indexed(const Value& list) {
  const auto is_item = [](const Use& use) { return calls(*use.user, "aten::__getitem__"); };
  const auto is_in_loop = [&](const Use& use) {
    const JitNode* const around = use.user->owner()->owner();
    return is_item(use) && around && around->is_a(prim::loop);
  };
  return std::ranges::all_of(list.uses(),
                             [&](const Use& use) { return is_item(use) || calls(*use.user, "aten::len"); }) &&
         std::ranges::any_of(list.uses(), is_in_loop);
}

void dissolve(JitNode& unbind) {
  Value* const tensor = unbind.input(0);
  Value* const dim = unbind.input(1);
  // It raises where `unbind` would.
  Value* const length = emit_operator(GraphBuilder(&unbind), "aten::size", {{tensor, dim}});
  while (unbind.output()->has_uses()) {
    JitNode& user = *unbind.output()->uses()[0].user;
    replace_node(user, {calls(user, "aten::len")
                            ? length
                            : emit_operator(GraphBuilder(&user), "aten::select", {{tensor, dim, user.input(1)}})});
  }
  unbind.destroy();
}

}  // namespace

bool index_sequences(Graph& graph) {
  const AliasAnalysis aliases(graph);
  bool has_changed = false;
  for_each_node(graph.block(), [&](JitNode* node) {
    if (!calls(*node, "aten::unbind") || !is_only_indexed(*node->output()) || aliases.may_be_written(node->output()) ||
        aliases.may_be_written(node->input()))
      return;
    dissolve(*node);
    has_changed = true;
  });
  return has_changed;
}

}  // namespace relight
