#include "passes/lowering/decompose.h"

#include <ranges>

#include "passes/lowering/keep_checks.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/marked_views.h"
#include "runtime/plan/fused_kernel.h"
#include "runtime/plan/recurrence_node.h"

namespace relight {
namespace {

class Replay {
 public:
  Replay(Graph& graph, const Target& target)
      : capture_(graph.block()), functionalizer_(capture_, decomposition(target)), tensors_(graph.value_count()) {
    for (Value* input : graph.inputs()) tensors_[input->id()] = capture_.bind(input);
  }

  void run(const JitNode& node) {
    capture_.set_location(node.location);
    if (const Operator* op = operator_of(node)) {
      const IValue results = op->call(captured_arguments(node, [&](const Value& input) { return tensor_for(input); }));
      for_each_result(node, results, [&](const Value& output, const Tensor& result) {
        const Tensor plain = resolve(resolve(result, DispatchKey::Conjugate), DispatchKey::Negative);
        define(output, capture_.as_value(functionalizer_.newest(plain)));
      });
    } else if (node.is_a(prim::view)) {
      tensors_[node.output()->id()] = apply_view(node, tensor_for(*node.input()));
    } else if (node.is_a(prim::overwrite)) {
      define(*node.output(),
             capture_.overwrite(tensor_for(*node.input(0)), tensor_for(*node.input(1)), window_of(node)));
    } else if (node.is_a(prim::empty)) {
      define(*node.output(), empty(node.output()->type()->geometry(), node.output()->type()->dtype()));
    } else if (node.is_a(prim::recurrence)) {
      repeat(node);
    } else if (node.is_a(prim::check)) {
      capture_.add_node(prim::check, {value_for(*node.input())});
    }
  }

  Value* value_for(const Value& old) { return capture_.value_of(tensor_for(old)); }

 private:
  /// Records a loop as it is. Its body is lowered later.
  void repeat(const JitNode& loop) {
    Values inputs;
    for (const Value* input : loop.inputs()) inputs.push_back(value_for(*input));
    JitNode& copy = capture_.add_node(prim::recurrence, inputs);
    RecurrenceNode(loop).describe(copy);
    for (const Value* output : loop.outputs()) tensors_[output->id()] = capture_.bind(copy.add_output(output->type()));
  }

  Tensor tensor_for(const Value& value) const {
    const IValue* constant = constant_of(&value);
    return constant ? constant->to_tensor() : tensors_[value.id()];
  }

  /// Views were recorded against the layout that `value` has in its type.
  void define(const Value& value, const Tensor& result) {
    const Geometry& geometry = value.type()->geometry();
    Tensor& tensor = tensors_[value.id()] = result;
    if (is_same(result.geometry(), geometry)) return;
    tensor = result.geometry().is_equivalent(geometry) ? result.view(geometry)
                                                       : copy_as(result, result.dtype(), geometry.strides);
  }

  Capture capture_;
  Functionalizer functionalizer_;
  std::vector<Tensor> tensors_;
};

}  // namespace

Functionalizer::Lowering decomposition(const Target& target) {
  return [&target](const Operator& op, Args args) -> std::optional<IValue> {
    if (op.kind == OperatorKind::Composite) return op.body(args);
    const bool is_tuned = op.kind == OperatorKind::Contraction || op.kind == OperatorKind::Scatter;
    return is_tuned ? target.lower(op, args) : std::nullopt;
  };
}

bool decompose(Graph& graph, const Target& target) {
  const std::vector<JitNode*> old_nodes = graph.block().nodes();
  Replay replay(graph, target);
  for (const JitNode* node : old_nodes) replay.run(*node);
  for (size_t i = 0; i < graph.outputs().size(); ++i)
    graph.block().return_node()->replace_input(i, replay.value_for(*graph.outputs()[i]));
  for (JitNode* node : std::views::reverse(old_nodes)) node->destroy();
  keep_checks(graph);
  return true;
}

}  // namespace relight
