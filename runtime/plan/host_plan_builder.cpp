#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/plan/fused_kernel.h"
#include "runtime/plan/host_plan.h"
#include "runtime/plan/plan_builder.h"
#include "runtime/plan/step_summary.h"

namespace relight {
namespace {

/// Below this, handing work to another thread costs more than it saves.
constexpr int64_t least_shared_cycles = 6000;
/// A thread takes about this much work at a time: enough to hide the taking, and little enough to end together.
constexpr int64_t cycles_per_grain = 20000;
/// A shorter step does not look at the budget. A longer one does so about once a second for each thread.
constexpr int64_t least_watched_cycles = 100'000;
constexpr int64_t cycles_per_burst = 2'000'000'000;
constexpr int64_t most_task_cycles = 30 * cycles_per_burst;

/// Throws `NeedsData` if one task would run for long, since only the interpreter can stop in the middle of such work.
int64_t burst_of(const KernelCall& call, int64_t threads) {
  if (call.cycles < least_watched_cycles || call.tasks == 0) return 0;
  const int64_t task_cycles = std::max<int64_t>(call.cycles / call.tasks, 1);
  if (task_cycles > most_task_cycles) throw NeedsData("a kernel of its region would run too long to be interrupted");
  return threads * ceil_div(cycles_per_burst, task_cycles);
}

}  // namespace

/// Gives each node a step.
class HostPlanBuilder {
 public:
  HostPlanBuilder(HostPlan& plan, const Graph& graph)
      : plan_(plan), graph_(graph), builder_(graph, plan.written().size(), plan.memory_) {}

  void build(HostTarget& target) {
    const std::vector<JitNode*> nodes = graph_.block().nodes();
    plan_.scratch_offset_ = builder_.arena_bytes();

    std::vector<const JitNode*> kernels;
    std::ranges::copy_if(nodes, std::back_inserter(kernels),
                         [](const JitNode* node) { return node->is_a(prim::kernel); });
    std::vector<KernelCall> calls = target.compile(kernels);
    auto call = calls.begin();
    for (const JitNode* node : nodes) {
      if (node->is_a(prim::kernel)) add_kernel(*node, std::move(*call++));
      if (node->is_a(prim::overwrite)) add_overwrite(*node);
      if (operator_of(*node)) add_step(*node, builder_.dispatch_step(*node));
    }
    choose_lanes();
  }

 private:
  struct Work {
    int64_t lane = -1;
    int64_t alone = 0;   ///< The cycles that it takes on one thread.
    int64_t shared = 0;  ///< The same if the threads share it as far as that pays.
  };

  /// Keeps the pairs of lanes that are done sooner with a thread each.
  void choose_lanes() {
    for (size_t next = 0; next < work_.size();) {
      HostPlan::Lanes bounds{next};
      int64_t longest = 0;
      int64_t in_turn = 0;
      for (const int64_t lane : {0, 1}) {
        int64_t alone = 0;
        for (; next < work_.size() && work_[next].lane == lane; ++next) {
          alone += work_[next].alone;
          in_turn += work_[next].shared;
        }
        bounds[lane + 1] = next;
        longest = std::max(longest, alone);
      }
      const bool pays = plan_.workspace_.threads() > 1 && longest + least_shared_cycles < in_turn;
      if (pays && bounds[0] < bounds[1] && bounds[1] < bounds[2] && longest < cycles_per_burst)
        plan_.lanes_.push_back(bounds);
      if (next == bounds[0]) ++next;
    }
  }

  void add_step(const JitNode& node, decltype(HostPlan::Step::work) work) {
    constexpr int64_t bytes_per_step = 512;
    plan_.steps_.push_back({std::move(work), std::make_shared<const StepSummary>(node)});
    plan_.bytes_ += bytes_per_step;
    work_.emplace_back();
  }

  void add_kernel(const JitNode& node, KernelCall call) {
    HostPlan::KernelStep step{.function = call.function, .parameters = std::move(call.parameters), .tasks = call.tasks};
    step.operands.reserve(call.operands.size());
    for (const auto& [value, tensor] : call.operands)
      step.operands.push_back(value ? builder_.address_of(*value) : builder_.hold(tensor));
    const int64_t threads = plan_.workspace_.threads();
    step.burst = burst_of(call, threads);
    plan_.cycles_ += call.cycles;
    if (threads > 1 && call.tasks > 1 && call.cycles >= least_shared_cycles) {
      step.grain = std::clamp<int64_t>(call.tasks * cycles_per_grain / call.cycles, 1, ceil_div(call.tasks, threads));
    }
    plan_.scratch_bytes_ = std::max(plan_.scratch_bytes_, round_up(call.scratch_bytes, Storage::alignment));
    plan_.bytes_ += static_cast<int64_t>(step.parameters.capacity() * sizeof(int64_t));
    const int64_t shared =
        step.grain == 0 ? call.cycles : (call.cycles / std::min(threads, call.tasks)) + (least_shared_cycles / 2);
    add_step(node, std::move(step));
    work_.back() = {lane_of(node), call.cycles, shared};
  }

  /// Adds the writes of an overwrite whose element type the target has no code for.
  void add_overwrite(const JitNode& node) {
    const auto add_write = [&](const Slot& to, const Slot& from) {
      add_step(node, DispatchStep{&operator_for(Primitive::Write), {to.shape, from.shape}, {to, from}});
    };
    Slot result = builder_.slot_of(*node.output());
    if (!node.input(0)->node()->is_a(prim::empty)) add_write(result, builder_.slot_of(*node.input(0)));
    result.shape = result.shape.view(window_of(node));
    result.address.offset += result.shape.offset() * size_of(result.shape.dtype());
    add_write(result, builder_.slot_of(*node.input(1)));
  }

  HostPlan& plan_;
  const Graph& graph_;
  PlanBuilder builder_;
  std::vector<Work> work_;  ///< The work of each step.
};

HostPlan::HostPlan(const Graph& graph, std::vector<size_t> written, HostTarget& target, Workspace& workspace)
    : Plan(std::move(written)), workspace_(workspace) {
  HostPlanBuilder(*this, graph).build(target);
}

}  // namespace relight
