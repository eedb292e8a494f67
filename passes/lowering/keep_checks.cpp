#include "passes/lowering/keep_checks.h"

#include <algorithm>
#include <ranges>

#include "passes/analysis/alias_analysis.h"
#include "passes/lowering/captured_nodes.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/formula.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/indexing/index_primitives.h"

namespace relight {
namespace {

bool divides_integers(const JitNode& call, const Formula& formula) {
  if (!is_integral(call.output()->type()->dtype())) return false;
  ExprGraph graph;
  formula.build(graph, formula_arguments(call));
  return std::ranges::any_of(graph.nodes, [&](const ExprNode& node) {
    if (node.op != ExprOp::Div && node.op != ExprOp::Rem) return false;
    const ExprNode* divisor = &graph.nodes[node.operands[1]];
    while (divisor->op == ExprOp::Cast && is_integral(graph.nodes[divisor->operands[0]].dtype))
      divisor = &graph.nodes[divisor->operands[0]];
    return is_integral(node.dtype) && (divisor->op != ExprOp::Constant || !graph.constants[divisor->index].to_bool());
  });
}

/// Whether all indices of a gather are constants within their ranges.
bool has_valid_indices(const JitNode& gather) {
  const Values indices = GatherNode::of(gather)->indices;
  const Dims& sizes = gather.input(0)->type()->geometry().sizes;
  for (size_t i = 0; i < indices.size(); ++i) {
    const IValue* index = constant_of(indices[i]);
    if (!index) return false;
    const int64_t size = sizes[sizes.size() - indices.size() + i];
    bool are_valid = true;
    for_each_element(index->to_tensor(), [&](const std::byte* element) {
      const int64_t position = Scalar::load(element, index->to_tensor().dtype()).to_int();
      are_valid = are_valid && position >= 0 && position < size;
    });
    if (!are_valid) return false;
  }
  return true;
}

}  // namespace

bool may_fail(const JitNode& node) {
  if (node.is_a(prim::recurrence)) {
    return std::ranges::any_of(node.g(attr::body)->block().nodes(),
                               [](const JitNode* inner) { return may_fail(*inner); });
  }
  const Operator* op = operator_of(node);
  if (!op) return false;
  if (op->formula) return divides_integers(node, *op->formula);
  return op->traits.checks_values && (op->kind != OperatorKind::Gather || !has_valid_indices(node));
}

bool keep_checks(Graph& graph) {
  const std::vector<JitNode*> nodes = graph.block().nodes();
  bool has_changed = false;
  for (JitNode* node : std::views::reverse(nodes)) {
    if (std::ranges::any_of(node->outputs(), &Value::has_uses) || has_side_effects(*node)) continue;
    if (may_fail(*node)) {
      GraphBuilder(node->next()).node(prim::check, {node->output()});
    } else {
      node->destroy();
    }
    has_changed = true;
  }
  return has_changed;
}

}  // namespace relight
