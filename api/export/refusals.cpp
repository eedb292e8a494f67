#include "api/export/refusals.h"

#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

[[noreturn]] void refuse(const Location& location, std::string message, std::string note = "") {
  Error error(ErrorKind::Unsupported, std::move(message));
  location.annotate(error);
  if (!note.empty()) error.add_note(std::move(note));
  throw std::move(error);
}

/// Whether `node` gives the condition of a branch or a loop, directly or through other numbers.
bool decides_control(const JitNode& node) {
  return std::ranges::any_of(node.outputs(), [](const Value* output) {
    return !output->type()->may_contain(TypeKind::Tensor) && std::ranges::any_of(output->uses(), [](const Use& use) {
      return !use.user->blocks().empty() || decides_control(*use.user);
    });
  });
}

}  // namespace

Location model_location(const Location& location) {
  // The innermost scope has the name of the operator that the model called.
  return {location.range, location.scope ? location.scope->caller : nullptr};
}

void refuse_obstacle(const JitNode& node, std::string_view reason) {
  const Operator* op = operator_of(node);
  if (node.is_a(prim::loop)) {
    refuse(node.location, "a loop is too long to unroll", "raise the bound with --limit unrolled_calls=N");
  } else if (!op || op->traits.ends_region) {
    refuse(node.location, fmt::format("{} runs only in the interpreter", node.kind()));
  } else if (decides_control(node)) {
    refuse(node.location, fmt::format("a branch depends on the elements of a tensor, which {} reads", node.kind()));
  }
  refuse(node.location, fmt::format("{} needs the interpreter: {}", node.kind(), reason));
}

void refuse_dispatched(const Graph& graph) {
  for (const JitNode* node : graph.block().nodes()) {
    const Operator* op = operator_of(*node);
    if (node->is_a(prim::recurrence)) refuse_dispatched(*node->g(attr::body));
    if (!op && !node->is_a(prim::overwrite)) continue;
    const Location location = model_location(node->location);
    const std::string name = node->location.scope ? node->location.scope->function : node->kind().str();
    if (op && op->traits.is_random) {
      refuse(location, fmt::format("{} draws random numbers", name),
             "if the model was saved in training mode, save it again after eval()");
    }
    const Values inputs = tensor_inputs(*node);
    const auto is_variable = [](const Value* input) { return constant_of(input) && constant_of(input)->is_variable(); };
    if (inputs.empty() && std::ranges::any_of(node->inputs(), is_variable)) {
      refuse(location, fmt::format("{} has no generated code for a variable size", name),
             "give a single size for each dimension that it works along");
    }
    refuse(location, fmt::format("{} has no generated code", name),
           inputs.empty() ? "" : fmt::format("input: {}", meta_tensor(*inputs[0])));
  }
}

}  // namespace relight
