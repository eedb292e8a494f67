#include "backends/codegen/loop_form.h"
#include "backends/cuda/gpu_plan.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/capture.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/fused_kernel.h"
#include "runtime/plan/plan_layout.h"
#include "runtime/plan/step_summary.h"

namespace relight::cuda {
namespace {

constexpr int64_t workspace_alignment = 256;
/// With its share of the graphs.
constexpr int64_t bytes_per_step = 2048;

}  // namespace

/// Gives each node a step, and uploads the constants.
class GpuPlanBuilder {
 public:
  GpuPlanBuilder(GpuPlan& plan, const Graph& graph, Workspace& workspace)
      : plan_(plan), graph_(graph), workspace_(workspace), layout_(graph, plan.written().size()) {}

  void build(const GpuPlan::Parts& parts) {
    for (const Value* output : graph_.outputs()) {
      if (plan_.result_bytes_.size() + plan_.written().size() < graph_.outputs().size()) {
        plan_.result_bytes_.push_back(span_bytes(*output));
      } else {
        plan_.new_contents_.push_back(address_of(*output));
      }
    }
    next_function_ = parts.functions.begin();
    auto launches = parts.launches.begin();
    int64_t scratch_bytes = 0;
    for (const JitNode* node : graph_.block().nodes()) {
      if (!launches->all.empty()) add_step(*node, *launches);
      if (const Operator* op = operator_of(*node)) add_host_call(*node, *op);
      scratch_bytes = std::max(scratch_bytes, (launches++)->scratch_bytes);
    }
    plan_.workspace_offset_ = round_up(layout_.arena_bytes() + scratch_bytes, workspace_alignment);
    plan_.bytes_ += plan_.step_count_ * bytes_per_step;
  }

 private:
  using Address = GpuPlan::Address;

  /// `arrange` gives the elements of `source` as they are to lie on the GPU, which `format` names.
  Address upload(const Tensor& source, const std::string& format, const WeightConverter& arrange) {
    const Tensor& copy = plan_.constants_.emplace_back(workspace_.converted(
        source, format, [&](const Tensor& weight) { return plan_.gpu_.copy_of(arrange(weight)); }));
    if (!copy.storage()->is_frozen) plan_.bytes_ += copy.storage()->bytes();
    return {true, plan_.constants_.size() - 1, 0};
  }

  Address address_of(const Value& value) {
    using Kind = PlanLayout::Place::Kind;
    const PlanLayout::Place place = layout_.place_of(value);
    if (place.kind == Kind::Arena) return {false, 0, place.offset};
    if (place.kind != Kind::Constant)
      return {false, 1 + (place.kind == Kind::Result ? graph_.inputs().size() : 0) + place.index, place.offset};
    const auto [known, is_new] = uploads_.try_emplace(place.constant);
    if (is_new) known->second = upload(*place.constant, "uploaded", std::identity()).index;
    return {true, known->second, place.offset};
  }

  Address address_of(const Operand& operand) {
    Address address{false, 0, layout_.arena_bytes()};
    if (operand.constant_order) {
      const Tensor source = constant_tensor(operand.value);
      const Dims strides = Geometry::dense(source.sizes(), *operand.constant_order).strides;
      address = upload(source, fmt::format("uploaded with {}", strides),
                       [&](const Tensor& weight) { return copy_as(weight, weight.dtype(), strides); });
    } else if (operand.value) {
      address = address_of(*operand.value);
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
    GpuPlan::Step step{.summary = std::make_shared<const StepSummary>(node)};
    for (const std::unique_ptr<Launch>& launch : launches.all) {
      auto& [bound, addresses] = step.launches.emplace_back(bind(*launch), std::vector<Address>());
      for (const Operand& operand : launch->operands()) addresses.push_back(address_of(operand));
      plan_.workspace_bytes_ = std::max(plan_.workspace_bytes_, bound.workspace_bytes);
      stretch.can_fault |= launch->can_fault();
    }
    stretch.steps.push_back(std::move(step));
    ++plan_.step_count_;
  }

  void add_host_call(const JitNode& node, const Operator& op) {
    const auto slot_of = [&](const Value& value) { return GpuPlan::Slot{meta_tensor(value), address_of(value)}; };
    GpuPlan::HostCall call{.op = &op, .summary = std::make_shared<const StepSummary>(node)};
    call.arguments =
        captured_arguments(node, [&](const Value& input) { return call.inputs.emplace_back(slot_of(input)).shape; });
    for (const Value* result : captured_results(node)) call.outputs.push_back(slot_of(*result));
    plan_.stages_.emplace_back(std::move(call));
    ++plan_.step_count_;
  }

  GpuPlan& plan_;
  const Graph& graph_;
  Workspace& workspace_;
  PlanLayout layout_;
  std::vector<Handle>::const_iterator next_function_;
  std::unordered_map<const Tensor*, size_t> uploads_;
};

GpuPlan::GpuPlan(const Graph& graph, std::vector<size_t> written, const Parts& parts, Gpu& gpu, Workspace& workspace)
    : Plan(std::move(written)), gpu_(gpu) {
  GpuPlanBuilder(*this, graph, workspace).build(parts);
}

}  // namespace relight::cuda
