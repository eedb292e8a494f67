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

/// Captures one step of `call` into `body`. Returns the values around it that the body's inputs stand for.
Values capture_step(const JitNode& call, const RecurrenceView<Value*>& loop, const Graph& body) {
  Capture capture(body.block());
  capture.set_location(call.location);
  const Functionalizer functionalizer(capture);
  Values inputs;
  const auto add_input = [&](Value* outer, const Geometry& geometry) {
    inputs.push_back(outer);
    return capture.bind(body.block().add_input(Type::tensor(outer->type()->dtype(), geometry)));
  };

  const Tensor item = add_input(loop.sequence, select(meta_tensor(*loop.sequence), 0, 0).geometry());
  RecurrenceCall step{.step = loop.step};
  for (Value* part : loop.state) step.state.push_back(add_input(part, Geometry::contiguous(geometry_of(part).sizes)));
  for (Value* parameter : loop.parameters) {
    const IValue* constant = constant_of(parameter);
    step.parameters.push_back(constant ? constant->to_tensor() : add_input(parameter, geometry_of(parameter)));
  }
  for (const Tensor& part : take_step(step, item)) body.block().add_output(functionalizer.contents_of(packed(part)));
  return inputs;
}

void outline(JitNode& call, const Target& target) {
  const auto body = std::make_shared<Graph>();
  body->size_tape = call.graph().size_tape;
  const RecurrenceView<Value*> loop = RecurrenceView<Value*>::of(call).value();
  const Values inputs = capture_step(call, loop, *body);
  lower_region(*body, target);

  JitNode& recurrence = *GraphBuilder(&call).node(prim::recurrence, inputs);
  recurrence.g_(attr::body, body)->i_(attr::reversed, int64_t{loop.is_reversed});
  for (Value* result : captured_results(call)) result->replace_all_uses_with(recurrence.add_output(result->type()));
}

}  // namespace

bool outline_recurrences(Graph& graph, const Target& target) {
  bool has_changed = false;
  for (JitNode* node : graph.block().nodes()) {
    if (primitive_of(*node) != Primitive::Recurrence) continue;
    outline(*node, target);
    has_changed = true;
  }
  if (has_changed) remove_dead_code(graph);
  return has_changed;
}

}  // namespace relight
