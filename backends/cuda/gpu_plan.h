#pragma once

#include <variant>

#include "backends/cuda/replay.h"
#include "runtime/plan/plan.h"
#include "runtime/plan/workspace.h"

namespace relight::cuda {

/// A plan that a GPU runs. Its results lie there, and inputs that do not are copied. It waits for the GPU only as far
/// as the last kernel that can fault.
class GpuPlan final : public Plan {
 public:
  /// The graphs of each queue, by the position of their stage. A template's instances share them.
  using Replays = PerQueue<std::map<size_t, Replay>>;

  /// What a plan is made of besides its graph.
  struct Parts {
    std::vector<Launches> launches;  ///< The launches of each node of the graph.
    std::vector<Handle> functions;   ///< The function of each of those launches that has a routine.
    std::shared_ptr<Replays> replays;
  };

  /// `graph` has been through `lower_region`. `workspace` shares the weights and the arenas among plans.
  GpuPlan(const Graph& graph, const std::vector<size_t>& written, const Parts& parts, Gpu& gpu, Workspace& workspace);

  bool run(Inputs inputs, Results& results) const override;
  int64_t bytes() const override { return bytes_ + memory_.own_bytes; }

 private:
  friend class GpuPlanBuilder;
  class Call;

  /// An operator that has a kernel only for the CPU.
  struct HostCall {
    DispatchStep step;
    std::shared_ptr<const StepSummary> summary;
  };

  Gpu& gpu_;
  const Workspace* model_;  ///< It tells whose arenas the plan shares.
  std::vector<std::variant<std::shared_ptr<const Stretch>, HostCall>> stages_;
  PlanMemory memory_;
  std::shared_ptr<Replays> replays_;
  /// The arena holds the intermediates, the scratch memory and the libraries' workspace.
  int64_t arena_bytes_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace relight::cuda
