#include "passes/lowering/outline_recurrences.h"

#include "passes/cleanup/remove_dead_code.h"
#include "passes/lowering/captured_nodes.h"
#include "passes/lowering/lower_region.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/keys/functionalize.h"
#include "runtime/ops/recurrence.h"
#include "runtime/plan/recurrence_node.h"

namespace relight {
namespace {

/// Captures one step of `call` into the body of `recurrence`. Returns the inputs of its node.
Values capture_step(const JitNode& call, const RecurrenceView<Value*>& loop, RecurrenceNode& recurrence) {
  const Block& body = recurrence.body->block();
  Capture capture(body);
  capture.set_location(call.location);
  const Functionalizer functionalizer(capture);
  Values inputs;
  const auto add_input = [&](Value* outer, const Geometry& geometry, RecurrenceNode::Input input) {
    inputs.push_back(outer);
    recurrence.inputs.push_back(input);
    return capture.bind(body.add_input(Type::tensor(outer->type()->dtype(), geometry)));
  };
  const auto along = [&](const Value* items) {
    const Size stride = geometry_of(items).strides[0];
    return loop.is_reversed ? RecurrenceNode::Track{(recurrence.count - 1) * stride, -stride}
                            : RecurrenceNode::Track{0, stride};
  };

  Tensors items;
  RecurrenceCall step{.step = loop.step};
  for (Value* sequence : loop.sequences)
    items.push_back(add_input(sequence, select(meta_tensor(*sequence), 0, 0).geometry(), {along(sequence)}));
  for (Value* part : loop.state) {
    const Geometry geometry = Geometry::contiguous(geometry_of(part).sizes);
    step.state.push_back(add_input(part, geometry, {.source = std::ssize(step.state)}));
  }
  for (Value* parameter : loop.parameters) {
    const IValue* constant = constant_of(parameter);
    step.parameters.push_back(constant ? constant->to_tensor() : add_input(parameter, geometry_of(parameter), {}));
  }
  for (const Tensor& part : take_step(step, items)) body.add_output(functionalizer.contents_of(packed(part)));
  for (const Value* stack : captured_results(call)) recurrence.outputs.push_back(along(stack));
  return inputs;
}

JitNode& outline(JitNode& call) {
  const RecurrenceView<Value*> loop = RecurrenceView<Value*>::of(call).value();
  RecurrenceNode recurrence(std::make_shared<Graph>(), geometry_of(loop.sequences[0]).sizes[0]);
  recurrence.body->size_tape = call.graph().size_tape;
  JitNode& node = *GraphBuilder(&call).node(prim::recurrence, capture_step(call, loop, recurrence));
  recurrence.describe(node);
  for (Value* result : captured_results(call)) result->replace_all_uses_with(node.add_output(result->type()));
  return node;
}

}  // namespace

bool outline_recurrences(Graph& graph, const Target& target) {
  bool has_changed = false;
  for (JitNode* node : graph.block().nodes()) {
    if (primitive_of(*node) == Primitive::Recurrence) node = &outline(*node);
    if (!node->is_a(prim::recurrence)) continue;
    lower_region(*node->g(attr::body), target);
    has_changed = true;
  }
  if (has_changed) remove_dead_code(graph);
  return has_changed;
}

}  // namespace relight
