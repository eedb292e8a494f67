#include "api/inspect/introspection.h"

#include <algorithm>
#include <chrono>

#include "ir/graph/verifier.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/random/random.h"
#include "runtime/plan/observer.h"
#include "runtime/plan/step_summary.h"

namespace relight {
namespace {

struct StepTimer : Observer {
  static constexpr size_t usual_steps = 1024;

  StepTimer() { times.reserve(usual_steps); }
  void before_step() override { start = std::chrono::steady_clock::now(); }
  void after_step(const std::shared_ptr<const StepSummary>& step) override {
    times.emplace_back(step, std::chrono::steady_clock::now() - start);
  }

  std::chrono::steady_clock::time_point start;
  std::vector<std::pair<std::shared_ptr<const StepSummary>, std::chrono::duration<double>>> times;
};

struct HostCallCounter : Observer {
  void on_host_call(const Operator& op) override { ++counts[op.schema.name.str()]; }

  std::map<std::string, int64_t> counts;
};

}  // namespace

std::vector<std::string> supported_operators() {
  std::vector<std::string> schemas;
  for (const Operator& op : Dispatcher::instance().operators()) {
    if (op.schema.name.space() != "relight") schemas.push_back(to_string(op.schema));
  }
  std::ranges::sort(schemas);
  return schemas;
}

std::map<std::string, OperatorUse> operator_uses(const Model& model) {
  std::map<std::string, OperatorUse> uses;
  const auto count = [&](const JitNode* node) {
    if (is_structural(node->kind())) return;
    OperatorUse& use = uses[node->kind().str()];
    ++use.count;
    // A call on the result of a missing one has no reason of its own.
    if (node->is_unresolved() && !node->s(attr::reason).empty()) {
      use.missing.push_back(node->location.range.frame());
      use.missing.back().function = node->location.scope->function;
    }
  };
  for (const auto& unit : model.module().units) {
    for (const Function& function : *unit) for_each_node(function.graph().block(), count);
  }
  return uses;
}

std::vector<StepTime> time_steps(const std::function<void()>& action) {
  StepTimer timer;
  action();
  std::vector<StepTime> steps;
  for (const auto& [step, time] : timer.times)
    steps.push_back({step->label, step->is_compiled, time.count(), step->largest_share});
  return steps;
}

std::map<std::string, int64_t> count_host_calls(const std::function<void()>& action) {
  HostCallCounter counter;
  action();
  return std::move(counter.counts);
}

void seed_generator(uint64_t seed) { manual_seed(seed); }

}  // namespace relight
