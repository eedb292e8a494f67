#pragma once

#include <variant>

#include "backends/cuda/driver/replay.h"
#include "backends/cuda/kernels/launch.h"
#include "runtime/plan/plan.h"
#include "runtime/plan/plan_parts.h"
#include "runtime/plan/workspace.h"

namespace relight {

struct StepSummary;

namespace cuda {

/// A plan that a GPU runs. Its results lie there, and inputs that do not are copied. It returns without waiting for the
/// GPU, unless a kernel can fault.
class GpuPlan final : public Plan {
 public:
  /// What a plan is made of besides its graph.
  struct Parts {
    std::vector<Launches> launches;  ///< The launches of each node of the graph.
    std::vector<Handle> functions;   ///< The function of each of those launches that has a routine.
  };

  /// `graph` has been through `lower_region`. `workspace` shares the weights among plans.
  GpuPlan(const Graph& graph, std::vector<size_t> written, const Parts& parts, Gpu& gpu, Workspace& workspace);

  bool run(Inputs inputs, Results& results) const override;
  int64_t bytes() const override { return bytes_ + memory_.own_bytes; }

 private:
  friend class GpuPlanBuilder;

  /// The work of one node.
  struct Step {
    std::vector<std::pair<BoundLaunch, std::vector<Address>>> launches;
    std::shared_ptr<const StepSummary> summary;
  };
  /// Steps that follow each other on the GPU.
  struct Stretch {
    std::vector<Step> steps;
    bool can_fault = false;
    mutable Replay replay;
  };
  /// An operator that has a kernel only for the CPU.
  struct HostCall {
    DispatchStep step;
    std::shared_ptr<const StepSummary> summary;
  };

  Tensor on_gpu(const Tensor& input) const;
  void enqueue(const Step& step, const Bases& bases, Handle stream) const;
  bool run_stage(const Stretch& stretch, const Bases& bases) const;
  bool run_stage(const HostCall& call, const Bases& bases) const;

  Gpu& gpu_;
  std::vector<std::variant<Stretch, HostCall>> stages_;
  PlanMemory memory_;
  /// Where the libraries' workspace starts in the arena, after the intermediates and the scratch memory.
  int64_t workspace_offset_ = 0;
  int64_t workspace_bytes_ = 0;
  int64_t bytes_ = 0;
  int64_t step_count_ = 0;
};

}  // namespace cuda
}  // namespace relight
