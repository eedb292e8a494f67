#include "runtime/plan/host/host_template.h"

#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/plan/fused_kernel.h"
#include "runtime/plan/host/host_plan.h"
#include "runtime/plan/plan_builder.h"
#include "runtime/plan/update_kernel.h"

namespace relight {

/// Gives each node a step.
class HostTemplate::Builder {
 public:
  Builder(HostTemplate& result, const Graph& graph, HostTarget& target)
      : result_(result), target_(target), builder_(graph, result.written_.size(), result.memory_) {
    result.arena_bytes_ = builder_.arena_bytes();
    const std::vector<KernelCall> calls = target.compile(kernels_of(graph));
    auto call = calls.begin();
    for (const JitNode* node : graph.block().nodes()) {
      if (node->is_a(prim::kernel)) add_kernel(*node, *call++);
      if (node->is_a(prim::recurrence)) add_recurrence(*node);
      if (node->is_a(prim::overwrite)) add_overwrite(*node);
      if (operator_of(*node)) add_step(*node, {builder_.dispatch_step(*node), -1});
    }
  }

 private:
  void add_step(const JitNode& node, Step step) {
    constexpr int64_t bytes_per_step = 2048;
    result_.steps_.push_back(std::move(step));
    result_.outlines_.emplace_back(node);
    result_.bytes_ += bytes_per_step;
  }

  void add_kernel(const JitNode& node, const KernelCall& call) {
    KernelStep step{call.function, {}, result_.words_.size(), call.tasks, call.cycles, call.scratch_bytes};
    for (const auto& [value, tensor] : call.operands) {
      const Address address = value ? builder_.address_of(*value) : builder_.hold(tensor);
      step.bases.push_back(address.base);
      result_.words_.add(address.offset);
    }
    result_.words_.add(call.parameters);
    result_.alternatives_.add(result_.steps_.size(), node, call, builder_);
    step.is_undoable = is_undoable(node);
    step.takes_bands = call.takes_bands;
    if (feeds_next(node) || (!result_.links_.empty() && result_.links_.back().feeds_next)) add_link(node, call);
    // Only the first update of an input reads it, and it is listed after those whose contents are staged.
    const Value* const updated = step.is_undoable ? placement_of(updated_by(node)).base : nullptr;
    if (updated && updated->node()->is_a(prim::param)) result_.written_.push_back(updated->index());
    add_step(node, {std::move(step), lane_of(node)});
  }

  void add_link(const JitNode& node, const KernelCall& call) {
    const auto number_of = [&](const Value* value) -> size_t {
      return std::ranges::find(call.operands, value, &KernelCall::Operand::value) - call.operands.begin();
    };
    int64_t weight_bytes = 0;
    for (const auto& [value, tensor] : call.operands)
      weight_bytes += value ? 0 : int64_t{tensor.numel()} * size_of(tensor.dtype());
    result_.links_.push_back({result_.steps_.size(), feeds_next(node), KernelRows::of(node).value(),
                              number_of(KernelRows::input_of(node)), number_of(node.output()), weight_bytes});
  }

  void add_recurrence(const JitNode& node) {
    RecurrenceStep step{{node, [&](const Value& value) { return builder_.address_of(value); }}, result_.bodies_.size()};
    const HostTemplate& body = *result_.bodies_.emplace_back(
        std::make_shared<const HostTemplate>(*node.g(attr::body), std::vector<size_t>(), target_, result_.workspace_));
    result_.bytes_ += body.bytes();
    // The dispatcher belongs to the calling thread.
    const auto is_kernel = [](const Step& inner) { return std::holds_alternative<KernelStep>(inner.work); };
    add_step(node, {std::move(step), std::ranges::all_of(body.steps_, is_kernel) ? lane_of(node) : -1});
  }

  /// Adds the writes of an overwrite whose element type the target has no code for.
  void add_overwrite(const JitNode& node) {
    const auto add_write = [&](const Slot& to, const Slot& from) {
      add_step(node, {DispatchStep{&operator_for(Primitive::Write), {to.shape, from.shape}, {to, from}}, -1});
    };
    Slot result = builder_.slot_of(*node.output());
    if (!node.input(0)->node()->is_a(prim::empty)) add_write(result, builder_.slot_of(*node.input(0)));
    result.shape = result.shape.view(window_of(node));
    result.address.offset += result.shape.offset() * size_of(result.shape.dtype());
    add_write(result, builder_.slot_of(*node.input(1)));
  }

  HostTemplate& result_;
  HostTarget& target_;
  PlanBuilder builder_;
};

HostTemplate::HostTemplate(const Graph& graph, std::vector<size_t> written, HostTarget& target, Workspace& workspace)
    : workspace_(workspace), written_(std::move(written)), alternatives_(target), cache_bytes_(target.cache_bytes()) {
  const Builder builder(*this, graph, target);
}

std::shared_ptr<const Plan> HostTemplate::instance(SizeValues values) const {
  return std::make_shared<const HostPlan>(shared_from_this(), std::make_shared<const SizeValues>(std::move(values)));
}

}  // namespace relight
