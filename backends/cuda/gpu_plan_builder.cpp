#include "backends/codegen/loop_form.h"
#include "backends/cuda/gpu_plan.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/fused_kernel.h"
#include "runtime/plan/plan_builder.h"
#include "runtime/plan/step_summary.h"
#include "runtime/plan/update_kernel.h"

namespace relight::cuda {
namespace {

constexpr int64_t workspace_alignment = 256;
/// This includes a step's share of the CUDA graphs.
constexpr int64_t bytes_per_step = 2048;

/// `written`, followed by the inputs that `graph` updates in place. Only the first update of an input reads it.
std::vector<size_t> with_updated_inputs(const Graph& graph, std::vector<size_t> written) {
  for (const JitNode* node : graph.block().nodes()) {
    const Value* const updated = is_undoable(*node) ? placement_of(updated_by(*node)).base : nullptr;
    if (updated && updated->node()->is_a(prim::param)) written.push_back(updated->index());
  }
  return written;
}

}  // namespace

/// Gives each node a step, and uploads the constants.
class GpuPlanBuilder {
 public:
  GpuPlanBuilder(GpuPlan& plan, const Graph& graph, size_t staged, Workspace& workspace)
      : plan_(plan),
        graph_(graph),
        workspace_(workspace),
        builder_(graph, staged, plan.memory_,
                 [this](const Tensor& constant) { return upload(constant, "uploaded", std::identity()); }) {}

  void build(const GpuPlan::Parts& parts) {
    next_function_ = parts.functions.begin();
    auto launches = parts.launches.begin();
    int64_t scratch_bytes = 0;
    for (const JitNode* node : graph_.block().nodes()) {
      if (!launches->all.empty()) add_step(*node, *launches);
      if (launches->all.empty() && operator_of(*node)) add_host_call(*node);
      scratch_bytes = std::max(scratch_bytes, (launches++)->scratch_bytes);
    }
    const int64_t workspace_offset = round_up(builder_.arena_bytes() + scratch_bytes, workspace_alignment);
    for (const std::shared_ptr<Stretch>& stretch : stretches_) {
      stretch->workspace_offset = workspace_offset;
      stretch->divide();
    }
    plan_.arena_bytes_ = workspace_offset + workspace_bytes_;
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

  Stretch& open_stretch() {
    auto& stages = plan_.stages_;
    if (stages.empty() || std::holds_alternative<GpuPlan::HostCall>(stages.back()))
      stages.emplace_back(stretches_.emplace_back(std::make_shared<Stretch>()));
    return *stretches_.back();
  }

  BoundLaunch bind(const Launch& launch) {
    const Gpu::Scope scope(plan_.gpu_);
    const std::scoped_lock lock(plan_.gpu_.launch_mutex());
    return launch.bind(plan_.gpu_, launch.routine() ? *next_function_++ : nullptr);
  }

  void add_step(const JitNode& node, const Launches& launches) {
    StepSummary summary{StepOutline(node)};
    summary.is_compiled = true;  // Even if the node is a call.
    Stretch::Step step{.summary = std::make_shared<const StepSummary>(std::move(summary))};
    for (const std::unique_ptr<Launch>& launch : launches.all) {
      Stretch::PlacedLaunch& placed = launch->undoes() ? step.undoing.emplace() : step.launches.emplace_back();
      placed.launch = bind(*launch);
      for (const Operand& operand : launch->operands()) placed.operands.push_back(address_of(operand));
      workspace_bytes_ = std::max(workspace_bytes_, placed.launch.workspace_bytes);
      step.can_fault |= launch->can_fault();
    }
    open_stretch().steps.push_back(std::move(step));
    plan_.bytes_ += bytes_per_step;
  }

  void add_host_call(const JitNode& node) {
    plan_.stages_.emplace_back(
        GpuPlan::HostCall{builder_.dispatch_step(node), std::make_shared<const StepSummary>(StepOutline(node))});
    plan_.bytes_ += bytes_per_step;
  }

  GpuPlan& plan_;
  const Graph& graph_;
  Workspace& workspace_;
  PlanBuilder builder_;
  std::vector<Handle>::const_iterator next_function_;
  std::vector<std::shared_ptr<Stretch>> stretches_;
  int64_t workspace_bytes_ = 0;
};

GpuPlan::GpuPlan(const Graph& graph, const std::vector<size_t>& written, const Parts& parts, Gpu& gpu,
                 Workspace& workspace)
    : Plan(with_updated_inputs(graph, written)), gpu_(gpu), model_(&workspace), replays_(parts.replays) {
  GpuPlanBuilder(*this, graph, written.size(), workspace).build(parts);
}

}  // namespace relight::cuda
