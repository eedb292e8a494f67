#include "passes/cleanup/remove_dead_code.h"

#include <algorithm>

#include "passes/analysis/alias_analysis.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

/// Whether `node` may raise on its inputs. An operator that was only declared promises not to matter when unused.
bool may_raise(const JitNode& node) {
  const Operator* op = operator_of(node);
  if (op) return op->cpu_kernel != nullptr;
  return node.is_a(prim::list_unpack) || node.is_a(prim::container_index) ||
         (node.is_a(prim::tuple_index) && !constant_of(node.input(1)));
}

class Sweeper {
 public:
  explicit Sweeper(bool keeps_calls) : keeps_calls_(keeps_calls) {}

  /// Returns whether anything with side effects is left. Goes backward, so that a dead chain goes in one sweep.
  bool sweep(const Block& block) {
    bool has_effects = false;
    for (JitNode* node = block.return_node()->previous(); node != block.param_node();) {
      JitNode* const previous = node->previous();
      remove_unused_results(*node);
      bool is_needed = has_side_effects(*node) || (keeps_calls_ && may_raise(*node));
      for (const Block* inner : node->blocks()) is_needed |= sweep(*inner);
      has_effects |= is_needed;
      if (!is_needed && std::ranges::none_of(node->outputs(), &Value::has_uses)) {
        node->destroy();
        has_changed = true;
      }
      node = previous;
    }
    return has_effects;
  }

  bool has_changed = false;

 private:
  void remove_unused_results(JitNode& node) {
    const bool is_loop = node.is_a(prim::loop);
    for (size_t i = node.blocks().empty() ? 0 : node.outputs().size(); i-- > 0;) {
      if (node.output(i)->has_uses() || (is_loop && node.block()->inputs()[i + 1]->has_uses())) continue;
      node.remove_output(i);
      for (const Block* inner : node.blocks()) inner->return_node()->remove_input(is_loop ? i + 1 : i);
      if (is_loop) {
        node.block()->param_node()->remove_output(i + 1);
        node.remove_input(i + 2);
      }
      has_changed = true;
    }
  }

  bool keeps_calls_;
};

bool sweep(const Graph& graph, bool keeps_calls) {
  Sweeper sweeper(keeps_calls);
  sweeper.sweep(graph.block());
  return sweeper.has_changed;
}

}  // namespace

bool remove_dead_code(Graph& graph) { return sweep(graph, false); }

bool remove_dead_values(Graph& graph) { return sweep(graph, true); }

}  // namespace relight
