#include "passes/inference/remove_mutation.h"

#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/formula.h"
#include "runtime/keys/captured_graph.h"

namespace relight {
namespace {

/// Whether `node` neither returns nor keeps the memory of an argument.
bool makes_no_alias(const JitNode& node) {
  const Operator* op = operator_of(node);
  if (!op || op->may_alias() || op->schema.is_mutable()) return false;
  return op->kind != OperatorKind::Builtin || !std::ranges::any_of(op->schema.results, [](const Argument& result) {
           return result.type->may_contain(TypeKind::Variable) || result.type->may_contain(TypeKind::Tensor);
         });
}

bool keeps_type_by_shapes(const JitNode& node, const Operator& pure) {
  try {
    const Tensor result = pure.call(captured_arguments(node)).to_tensor();
    const Type& self = *node.input()->type();
    return result.dtype() == self.dtype() && result.geometry() == self.geometry();
  } catch (const Error&) {
    return false;
  }
}

/// Whether `pure` gives exactly what the in-place `node` leaves in `self`, and fails when that would.
bool keeps_type(const JitNode& node, const Operator& pure) {
  if (!pure.formula) return false;
  if (node.input()->type()->is_shaped()) return keeps_type_by_shapes(node, pure);
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (pure.formula->is_promoted(i) || node.input(i)->type()->may_contain(TypeKind::Tensor)) return false;
  }
  const Promotion promotion = pure.formula->promotion();
  return promotion == Promotion::Common || promotion == Promotion::FloatOnly || promotion == Promotion::IntegralOnly;
}

}  // namespace

bool remove_mutation(Graph& graph) {
  std::vector<size_t> position(graph.node_count(), SIZE_MAX);  // Returns come last.
  size_t count = 0;
  for_each_node(graph.block(), [&](const JitNode* node) { position[node->id()] = count++; });

  bool has_changed = false;
  for_each_node(graph.block(), [&](JitNode* node) {
    const Operator* op = operator_of(*node);
    if (!op || !op->pure_variant || !keeps_type(*node, *op->pure_variant)) return;
    Value* self = node->input();
    if (self->node()->owner() != node->owner() || !makes_no_alias(*self->node())) return;

    std::vector<Use> later;
    for (const Use use : self->uses()) {
      const JitNode* user = use.user;
      if (user->is_a(prim::return_) && user->owner() != node->owner()) user = user->owner()->owner();
      if (position[user->id()] > position[node->id()]) {
        later.push_back(use);
      } else if (user != node && !makes_no_alias(*use.user)) {
        return;
      }
    }
    node->set_schema(&op->pure_variant->schema);
    for (const auto [user, index] : later) user->replace_input(index, node->output());
    has_changed = true;
  });
  return has_changed;
}

}  // namespace relight
