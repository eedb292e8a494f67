#include "api/verify/check_lowering.h"

#include <algorithm>
#include <map>

#include "api/verify/find_wrong_node.h"
#include "passes/cleanup/remove_dead_code.h"
#include "passes/lowering/captured_nodes.h"
#include "passes/lowering/plan_memory.h"
#include "runtime/devices.h"
#include "runtime/ops/random/random.h"
#include "runtime/plan/host/host_template.h"
#include "runtime/plan/region_reference.h"
#include "runtime/plan/update_kernel.h"

namespace relight {
namespace {

/// A graph with the value of each of its tensors.
struct Stage {
  Stage(const Graph& original, std::span<const Tensor> inputs) : graph(original.clone()) {
    manual_seed(0);
    tensors = evaluate_region(*graph, inputs);
  }

  const Tensor& operator[](const Value* value) const { return tensors[value->id()]; }

  /// For each call in the model, the last node that computes for it.
  std::map<const Scope*, const JitNode*> last_nodes() const {
    std::map<const Scope*, const JitNode*> last;
    for (const JitNode* node : graph->block().nodes()) {
      if (node->outputs().size() == 1 && is_computed(*node->output()) && (*this)[node->output()].defined())
        last[node->location.scope.get()] = node;
    }
    return last;
  }

  std::shared_ptr<Graph> graph;
  std::vector<Tensor> tensors;
};

class Checker {
 public:
  Checker(std::span<const Tensor> inputs, HostTarget& target, Workspace& workspace, Tolerance tolerance)
      : inputs_(inputs), target_(target), workspace_(workspace), tolerance_(tolerance) {}

  /// Passes rebuild nodes, so those of two stages are matched by the calls that they came from.
  std::optional<std::string> compare(const Stage& before, const Stage& after) const {
    const Values& outputs = after.graph->outputs();
    size_t wrong = 0;
    while (wrong < outputs.size() && !differs(after[outputs[wrong]], before[before.graph->outputs()[wrong]])) ++wrong;
    if (wrong == outputs.size()) return std::nullopt;

    const auto earlier = before.last_nodes();
    const auto later = after.last_nodes();
    for (const JitNode* node : after.graph->block().nodes()) {
      const Scope* call = node->location.scope.get();
      if (!earlier.contains(call) || !later.contains(call) || later.at(call) != node) continue;
      const Tensor& expected = before[earlier.at(call)->output()];
      const Tensor& actual = after[node->output()];
      if (to_string(actual) == to_string(expected) && differs(actual, expected)) return describe(*node);
    }
    return describe(*outputs[wrong]->node());
  }

  /// The earliest kernel on the way to a wrong result whose machine code gives a wrong value.
  std::optional<std::string> compare_with_plans(const Stage& lowered) const {
    const JitNode* culprit = nullptr;
    const auto is_wrong = [&](Value* value) { return is_wrong_in_plan(lowered, *placement_of(value).base); };
    for (Values suspects = lowered.graph->outputs();; suspects = tensor_inputs(*culprit)) {
      const auto wrong = std::ranges::find_if(suspects, is_wrong);
      if (wrong == suspects.end()) return culprit ? std::optional(describe(*culprit)) : std::nullopt;
      culprit = placement_of(*wrong).base->node();
    }
  }

 private:
  bool differs(const Tensor& actual, const Tensor& expected) const {
    return find_difference(actual, expected, "", tolerance_).has_value();
  }

  /// Runs a plan of just what `value` depends on.
  bool is_wrong_in_plan(const Stage& lowered, const Value& value) const {
    if (!is_computed(value) || value.node()->is_a(prim::empty) || is_undoable(*value.node())) return false;
    Graph part;
    for (const Value* input : lowered.graph->inputs()) part.block().add_input(input->type());
    const std::vector<JitNode*> nodes = lowered.graph->block().nodes();
    splice_copy(lowered.graph->block(), part.inputs(), part.block().return_node(),
                [](JitNode* copy) { copy->remove_attribute(attr::arena_offsets); });
    part.block().add_output(
        part.block().nodes()[std::ranges::find(nodes, value.node()) - nodes.begin()]->output(value.index()));
    remove_dead_code(part);
    plan_memory(part);

    std::vector<Tensor> copies;  // The plan may update them.
    for (const Tensor& input : inputs_) copies.push_back(with_storage(input, copy_storage(input.storage(), {})));
    std::vector<const Tensor*> addresses;
    for (const Tensor& input : copies) addresses.push_back(&input);
    Plan::Results results;
    manual_seed(0);
    return !std::make_shared<const HostTemplate>(part, std::vector<size_t>(), target_, workspace_)
                ->instance({})
                ->run(addresses, results) ||
           differs({results[0], value.type()->dtype(), value.type()->geometry()}, lowered[&value]);
  }

  std::span<const Tensor> inputs_;
  HostTarget& target_;
  Workspace& workspace_;
  Tolerance tolerance_;
};

}  // namespace

std::optional<Fault> check_lowering(const Graph& region, std::span<const Tensor> inputs, const Pipeline& pipeline,
                                    HostTarget& target, Workspace& workspace, Tolerance tolerance) {
  const Checker checker(inputs, target, workspace, tolerance);
  Stage stage(region, inputs);
  const std::shared_ptr<Graph> graph = region.clone();
  for (const Pass& pass : pipeline) {
    if (!run_pipeline({pass}, {{graph.get()}})) continue;
    Stage next(*graph, inputs);
    if (std::optional<std::string> node = checker.compare(stage, next)) return Fault{pass.name, *node};
    stage = std::move(next);
  }
  const std::optional<std::string> kernel = checker.compare_with_plans(stage);
  return kernel ? std::optional(Fault{"generate_code", *kernel}) : std::nullopt;
}

}  // namespace relight
