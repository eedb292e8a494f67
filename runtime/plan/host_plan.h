#pragma once

#include <array>
#include <memory>
#include <variant>
#include <vector>

#include "runtime/plan/plan.h"
#include "runtime/plan/plan_parts.h"
#include "runtime/plan/workspace.h"
#include "runtime/target.h"

namespace relight {

class Workers;
struct StepSummary;

/// A plan that the host's threads run.
class HostPlan final : public Plan {
 public:
  /// `graph` has been through `lower_region`.
  HostPlan(const Graph& graph, std::vector<size_t> written, HostTarget& target, Workspace& workspace);

  bool run(Inputs inputs, Results& results) const override;
  int64_t bytes() const override { return bytes_ + memory_.own_bytes; }
  int64_t step_count() const override { return std::ssize(steps_); }
  int64_t cycles() const override { return cycles_; }

 private:
  friend class HostPlanBuilder;

  struct KernelStep {
    KernelFunction function;
    std::vector<Address> operands;
    std::vector<int64_t> parameters;
    int64_t tasks;
    int64_t grain;  ///< It is zero if the calling thread should do it alone.
    int64_t burst;  ///< How many tasks run between two checkpoints. Zero if the step is too short to need one.
  };
  struct Step {
    std::variant<KernelStep, DispatchStep> work;
    std::shared_ptr<const StepSummary> summary;
  };

  /// The steps from each bound to the next are kernels that one thread runs, while another runs the others.
  using Lanes = std::array<size_t, 3>;

  using Operands = boost::container::small_vector<std::byte*, 32>;
  static Operands operands_of(const KernelStep& kernel, const Bases& bases);
  bool run_lanes(const Lanes& lanes, const Bases& bases, Workers& workers) const;
  bool run_step(const Step& step, const Bases& bases, Workers& workers) const;
  bool run_tasks(const KernelStep& kernel, std::byte* const* operands, std::byte* scratch, int64_t first, int64_t count,
                 Workers& workers) const;

  Workspace& workspace_;
  std::vector<Step> steps_;
  std::vector<Lanes> lanes_;  ///< They are in the order of their steps.
  PlanMemory memory_;
  int64_t scratch_offset_ = 0;
  int64_t scratch_bytes_ = 0;  ///< Each thread gets this much.
  int64_t bytes_ = 0;
  int64_t cycles_ = 0;
};

}  // namespace relight
