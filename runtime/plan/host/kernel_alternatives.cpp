#include "runtime/plan/host/kernel_alternatives.h"

#include <algorithm>

#include "ir/graph/graph_builder.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

/// Other algorithms must save this part of a plan's time, and of their own kernel's.
constexpr int64_t least_saved_part = 5;

bool is_constant(Value* value) { return constant_of(placement_of(value).base) != nullptr; }

/// Copies `node` to the end of `graph`, with the constants that it reads. Its other operands become the graph's inputs,
/// and are appended to `others`.
Value* isolate(const JitNode& node, Graph& graph, Values& others) {
  Values inputs;
  for (Value* input : node.inputs()) {
    if (!is_constant(input)) others.push_back(input);
    inputs.push_back(is_constant(input) ? isolate(*input->node(), graph, others)
                                        : graph.block().add_input(input->type()));
  }
  JitNode& copy = *GraphBuilder(graph.block()).node(node.kind(), inputs);
  for (const auto& [name, attribute] : node.attributes()) copy.set_attribute(name, attribute);
  return copy.add_output(node.output()->type());
}

}  // namespace

void KernelAlternatives::add(size_t step, const JitNode& kernel, const KernelCall& call, PlanBuilder& builder) {
  if (std::ranges::none_of(call.algorithms.cycles, &Size::is_variable)) return;
  Candidate& candidate = candidates_.emplace_back(step, call.algorithms, std::make_shared<Graph>());
  candidate.graph->size_tape = kernel.graph().size_tape;
  Values inputs;
  candidate.graph->block().add_output(isolate(kernel, *candidate.graph, inputs));
  for (const Value* input : inputs) candidate.inputs.push_back(builder.address_of(*input));
  candidate.output = builder.address_of(*kernel.output());
}

std::vector<KernelAlternatives::Choice> KernelAlternatives::choose(const SizeValues& values,
                                                                   int64_t plan_cycles) const {
  std::vector<std::pair<const Candidate*, size_t>> better;
  int64_t saved = 0;
  for (const Candidate& candidate : candidates_) {
    const auto& [cycles, chosen] = candidate.algorithms;
    const auto best = std::ranges::min_element(cycles, {}, [&](Size cost) { return values(cost); });
    const int64_t saving = values(cycles[chosen]) - values(*best);
    if (saving <= values(cycles[chosen]) / least_saved_part) continue;
    better.emplace_back(&candidate, best - cycles.begin());
    saved += saving;
  }
  std::vector<Choice> choices;
  if (saved <= plan_cycles / least_saved_part) return choices;
  for (const auto& [candidate, algorithm] : better) choices.push_back(compile(*candidate, algorithm, values));
  return choices;
}

KernelAlternatives::Choice KernelAlternatives::compile(const Candidate& candidate, size_t algorithm,
                                                       const SizeValues& values) const {
  const std::shared_ptr<const Graph> plain = with_sizes(*candidate.graph, values);
  const Value* const result = plain->outputs()[0];
  Choice choice{candidate.step, target_.compile(*result->node(), algorithm)};
  for (const auto& [value, tensor] : std::exchange(choice.call.operands, {})) {
    if (!value) {
      choice.addresses.push_back(hold(tensor, choice));
    } else if (is_constant(value)) {
      const Placement placement = placement_of(value);
      choice.addresses.push_back(hold(placement.within(constant_of(placement.base)->to_tensor()), choice));
    } else {
      choice.addresses.push_back(value == result ? candidate.output : candidate.inputs[value->index()]);
    }
  }
  return choice;
}

Address KernelAlternatives::hold(const Tensor& constant, Choice& choice) const {
  choice.constants.push_back(constant);
  const std::scoped_lock lock(mutex_);
  if (constant.storage()->is_frozen) weights_.insert(constant.storage());
  return {Address::absolute, reinterpret_cast<intptr_t>(constant.address())};
}

}  // namespace relight
