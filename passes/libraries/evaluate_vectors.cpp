#include "passes/libraries/evaluate_vectors.h"

#include <algorithm>

#include "passes/calls.h"
#include "passes/lowering/captured_nodes.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

/// No layer has more channels.
constexpr int64_t longest_vector = 1 << 14;

bool is_known(Value* input) {
  if (input->type()->is_shaped()) return known_elements(input).defined();
  return constant_of(input) && !constant_of(input)->is_variable();
}

bool evaluate(JitNode& node) {
  const Operator* op = operator_of(node);
  if (!op || op->kind != OperatorKind::Pointwise || !std::ranges::all_of(node.inputs(), is_known)) return false;
  const Type& type = *node.output()->type();
  if (!is_floating(type.dtype()) || type.geometry().is_variable() || type.geometry().numel() > longest_vector)
    return false;
  std::vector<IValue> arguments;
  for (Value* input : node.inputs())
    arguments.push_back(input->type()->is_shaped() ? IValue(known_elements(input)) : *constant_of(input));
  const Tensor result = copy_as(op->call(arguments).to_tensor(), type.dtype(), type.geometry().strides);
  replace_node(node, {GraphBuilder(&node).constant(result, node.output()->type())});
  return true;
}

}  // namespace

Tensor known_elements(Value* value) {
  const Placement placement = placement_of(value);
  const IValue* constant = constant_of(placement.base);
  const bool is_plain =
      constant && constant->to_tensor().has_data() && !constant->is_variable() && !placement.geometry.is_variable();
  return is_plain ? placement.within(constant->to_tensor()) : Tensor();
}

bool evaluate_vectors(Graph& graph) {
  const LocalKeys at_once({});
  bool has_changed = false;
  for (JitNode* node : graph.block().nodes()) has_changed |= evaluate(*node);
  return has_changed;
}

}  // namespace relight
