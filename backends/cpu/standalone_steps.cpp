#include "backends/cpu/standalone_steps.h"

#include "runtime/plan/update_kernel.h"

namespace relight {

StandaloneSteps::StandaloneSteps(const Graph& graph, size_t staged_count, const CpuTarget& target) {
  const PlanLayout layout(graph, staged_count);
  bytes = scratch_offset = layout.arena_bytes();
  std::vector<std::unique_ptr<KernelCode>> codes = target.describe(kernels_of(graph));
  auto code = codes.begin();
  for (const JitNode* node : graph.block().nodes()) {
    if (node->is_a(prim::kernel)) {
      Kernel kernel{.code = std::move(*code++), .is_undoable = is_undoable(*node)};
      for (const auto& [value, tensor] : kernel.code->call().operands)
        kernel.operands.push_back(value ? layout.place_of(*value)
                                        : Place{.kind = Place::Kind::Constant, .constant = &tensor});
      bytes = extend_past(bytes, scratch_offset, kernel.code->call().scratch_bytes);
      steps.emplace_back(std::move(kernel));
    } else if (node->is_a(prim::recurrence)) {
      Recurrence recurrence{{*node, [&](const Value& value) { return layout.place_of(value); }},
                            std::make_unique<const StandaloneSteps>(*node->g(attr::body), 0, target)};
      bytes = extend_past(bytes, scratch_offset, recurrence.body->bytes);
      steps.emplace_back(std::move(recurrence));
    }
  }
  for (const Value* output : std::span(graph.outputs().data(), graph.outputs().size()).last(staged_count))
    staged.push_back({layout.place_of(*output), span_bytes(*output)});
}

}  // namespace relight
