#pragma once

#include <variant>

#include "backends/cuda/driver/replay.h"
#include "backends/cuda/kernels/launch.h"
#include "runtime/plan/plan.h"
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
    std::vector<Launches> launches;  ///< For each node of the graph.
    std::vector<Handle> functions;   ///< For each of those launches that has a routine.
  };

  /// `graph` has been through `lower_region`. `workspace` shares the weights among plans.
  GpuPlan(const Graph& graph, std::vector<size_t> written, const Parts& parts, Gpu& gpu, Workspace& workspace);

  bool run(Inputs inputs, Results& results) const override;
  int64_t bytes() const override { return bytes_; }
  int64_t step_count() const override { return step_count_; }
  /// Planning costs the host more than the kernels do.
  int64_t cycles() const override { return 0; }

 private:
  friend class GpuPlanBuilder;

  /// Bytes from the first element of a constant, or else of a call's buffer: the arena, each input, then each result.
  struct Address {
    bool is_constant;
    size_t index;
    int64_t offset;
  };
  /// A tensor without data, and where its first element will be.
  struct Slot {
    Tensor shape;
    Address address;
  };
  struct Buffers;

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
    const Operator* op;
    std::vector<IValue> arguments;
    std::vector<Slot> inputs;  ///< In the order in which `map_tensors` meets them.
    std::vector<Slot> outputs;
    std::shared_ptr<const StepSummary> summary;
  };

  Tensor on_gpu(const Tensor& input) const;
  void enqueue(const Step& step, const Buffers& buffers, Handle stream) const;
  bool run_stage(const Stretch& stretch, const Buffers& buffers) const;
  bool run_stage(const HostCall& call, const Buffers& buffers) const;

  Gpu& gpu_;
  std::vector<std::variant<Stretch, HostCall>> stages_;
  std::vector<Tensor> constants_;
  std::vector<int64_t> result_bytes_;
  std::vector<Address> new_contents_;  ///< For each of `written`.
  int64_t workspace_offset_ = 0;       ///< In the arena, which holds the intermediates and then the scratch memory.
  int64_t workspace_bytes_ = 0;
  int64_t bytes_ = 0;
  int64_t step_count_ = 0;
};

}  // namespace cuda
}  // namespace relight
