#include "backends/codegen/loop_form.h"
#include "backends/cuda/gpu_plan.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/fused_kernel.h"
#include "runtime/plan/plan_builder.h"
#include "runtime/plan/step_summary.h"

namespace relight::cuda {
namespace {

constexpr int64_t workspace_alignment = 256;
/// This includes a step's share of the CUDA graphs.
constexpr int64_t bytes_per_step = 2048;

}  // namespace

/// Gives each node a step, and uploads the constants.
class GpuPlanBuilder {
 public:
  GpuPlanBuilder(GpuPlan& plan, const Graph& graph, Workspace& workspace)
      : plan_(plan),
        graph_(graph),
        workspace_(workspace),
        builder_(graph, plan.written().size(), plan.memory_,
                 [this](const Tensor& constant) { return upload(constant, "uploaded", std::identity()); }) {}

  void build(const GpuPlan::Parts& parts) {
    next_function_ = parts.functions.begin();
    auto launches = parts.launches.begin();
    int64_t scratch_bytes = 0;
    for (const JitNode* node : graph_.block().nodes()) {
      if (!launches->all.empty()) add_step(*node, *launches);
      if (operator_of(*node)) add_host_call(*node);
      scratch_bytes = std::max(scratch_bytes, (launches++)->scratch_bytes);
    }
    plan_.workspace_offset_ = round_up(builder_.arena_bytes() + scratch_bytes, workspace_alignment);
    plan_.bytes_ += plan_.step_count_ * bytes_per_step;
  }

 private:
  /// `arrange` gives the elements of `source` as they are to lie on the GPU, which `format` names.
  Tensor upload(const Tensor& source, const std::string& format, const WeightConverter& arrange) const {
    return workspace_.converted(source, format,
                                [&](const Tensor& weight) { return plan_.gpu_.copy_of(arrange(weight)); });
  }

  Address address_of(const Operand& operand) {
    Address address{Address::arena, builder_.arena_bytes()};
    if (operand.constant_order) {
      const Tensor source = constant_tensor(operand.value);
      const Dims strides = Geometry::dense(source.sizes(), *operand.constant_order).strides;
      address = builder_.hold(upload(source, fmt::format("uploaded with {}", strides),
                                     [&](const Tensor& weight) { return copy_as(weight, weight.dtype(), strides); }));
    } else if (operand.value) {
      address = builder_.address_of(*operand.value);
    }
    address.offset += operand.geometry.offset * size_of(operand.dtype);
    return address;
  }

  GpuPlan::Stretch& open_stretch() {
    auto& stages = plan_.stages_;
    if (stages.empty() || !std::holds_alternative<GpuPlan::Stretch>(stages.back())) stages.emplace_back();
    return std::get<GpuPlan::Stretch>(stages.back());
  }

  BoundLaunch bind(const Launch& launch) {
    const Gpu::Scope scope(plan_.gpu_);
    const std::scoped_lock lock(plan_.gpu_.launch_mutex());
    return launch.bind(plan_.gpu_, launch.routine() ? *next_function_++ : nullptr);
  }

  void add_step(const JitNode& node, const Launches& launches) {
    GpuPlan::Stretch& stretch = open_stretch();
    GpuPlan::Step step{.summary = std::make_shared<const StepSummary>(StepOutline(node))};
    for (const std::unique_ptr<Launch>& launch : launches.all) {
      auto& [bound, addresses] = step.launches.emplace_back(bind(*launch), std::vector<Address>());
      for (const Operand& operand : launch->operands()) addresses.push_back(address_of(operand));
      plan_.workspace_bytes_ = std::max(plan_.workspace_bytes_, bound.workspace_bytes);
      stretch.can_fault |= launch->can_fault();
    }
    stretch.steps.push_back(std::move(step));
    ++plan_.step_count_;
  }

  void add_host_call(const JitNode& node) {
    plan_.stages_.emplace_back(
        GpuPlan::HostCall{builder_.dispatch_step(node), std::make_shared<const StepSummary>(StepOutline(node))});
    ++plan_.step_count_;
  }

  GpuPlan& plan_;
  const Graph& graph_;
  Workspace& workspace_;
  PlanBuilder builder_;
  std::vector<Handle>::const_iterator next_function_;
};

GpuPlan::GpuPlan(const Graph& graph, std::vector<size_t> written, const Parts& parts, Gpu& gpu, Workspace& workspace)
    : Plan(std::move(written)), gpu_(gpu) {
  GpuPlanBuilder(*this, graph, workspace).build(parts);
}

}  // namespace relight::cuda
