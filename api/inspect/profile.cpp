#include "api/profile.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>

#include "api/inspect/counters.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/plan/observer.h"
#include "runtime/plan/step_summary.h"

namespace relight {
namespace {

using Names = std::vector<std::string>;

/// `outer`, followed by the functions that `scope` was inlined through and its own.
Names with_scope(Names outer, const Scope* scope) {
  const size_t depth = outer.size();
  for (; scope; scope = scope->caller.get()) outer.push_back(scope->function);
  std::reverse(outer.begin() + static_cast<ptrdiff_t>(depth), outer.end());
  return outer;
}

std::string module_of(const Scope* scope) { return scope && !scope->module.empty() ? scope->module : "self"; }

Names names_of(std::span<const TypePtr> types) {
  Names names;
  for (const TypePtr& type : types) names.push_back(to_string(*type));
  return names;
}

std::vector<TypePtr> types_of(Args values) {
  std::vector<TypePtr> types;
  for (const IValue& value : values) types.push_back(value.type());
  return types;
}

std::string why_dispatched(const StepSummary& step) {
  return step.op && step.op->kind == OperatorKind::Opaque ? "it has a C++ kernel, but no generated code"
                                                          : "there is no generated code for its element types";
}

}  // namespace

class Profiler::Recorder : public Observer {
 public:
  explicit Recorder(const Names& counters) : counters_(counters), counts_before_(counters_.names().size()) {
    profile.counters = counters_.names();
    profile.notes = counters_.notes();
  }

  void enter(const Graph& /*graph*/) override {
    if (frames_.empty()) profile.calls.push_back({now(), 0});
    Names stack = frames_.empty() ? Names() : with_scope(*frames_.back().stack, last_node_->location.scope.get());
    frames_.push_back({&*stacks_.insert(std::move(stack)).first});
  }

  void leave() noexcept override {
    frames_.pop_back();
    if (frames_.empty() && !profile.calls.empty()) profile.calls.back().seconds = now() - profile.calls.back().start;
  }

  void enter_fallback(const Fallback& fallback) override {
    const auto [entry, is_new] =
        handovers_.try_emplace({fallback.node->kind().str(), fallback.reason, fallback.node->location.range.source,
                                fallback.node->location.range.begin},
                               profile.handovers.size());
    if (is_new)
      profile.handovers.push_back(
          {fallback.node->kind().str(), fallback.reason, fallback.node->location.range.place()});
    ++profile.handovers[entry->second].count;
    frames_.back().handovers.push_back(entry->second);
  }

  void leave_fallback() override { frames_.back().handovers.pop_back(); }

  void on_pin(const Location& location) override {
    const Profile::Pin pin{location.scope ? location.scope->function : "a kernel", location.range.place()};
    if (std::ranges::count(profile.pins, pin) == 0) profile.pins.push_back(pin);
  }

  void before_node(const JitNode& node, Args /*inputs*/) override {
    last_node_ = &node;
    if (node.schema()) start();
  }

  void after_node(const JitNode& node, const Location& location, Args inputs, const IValue& result) override {
    if (!node.schema()) return;
    Profile::Sample& sample = stop();
    const std::vector<TypePtr> types = types_of(inputs);
    const std::string module = module_of(location.scope.get());
    const Names stack = with_scope(*frames_.back().stack, location.scope.get());
    const Names type_names = names_of(types);
    const Operator& op = *operator_of(node);
    const bool computes = op.kind != OperatorKind::Builtin && op.kind != OperatorKind::View;
    const std::vector<size_t>& open = frames_.back().handovers;
    const std::optional<size_t> handover = computes && !open.empty() ? std::optional(open.back()) : std::nullopt;
    const auto [entry, is_new] =
        node_sites_.try_emplace({node.schema(), module, stack, type_names, handover}, profile.sites.size());
    sample.site = entry->second;
    if (!is_new) return;
    const Cost cost = cost_of(op, types, types_of(node.outputs().size() > 1 ? Args(result.items()) : as_args(result)));
    profile.sites.push_back({.kernel = node.kind().str(),
                             .operators = {node.kind().str()},
                             .module = module,
                             .stack = stack,
                             .input_types = type_names,
                             .fallback_reason = handover ? profile.handovers[*handover].reason : "",
                             .fallback_source = handover ? profile.handovers[*handover].source : "",
                             .flops = cost.flops,
                             .bytes = cost.bytes});
  }

  void before_step() override { start(); }

  void after_step(const std::shared_ptr<const StepSummary>& step) override {
    Profile::Sample& sample = stop();
    const Names* outer = frames_.empty() ? nullptr : frames_.back().stack;
    const auto [entry, is_new] = step_sites_.try_emplace({step, outer}, profile.sites.size());
    sample.site = entry->second;
    if (!is_new) return;
    const Scope* main = step->origins.empty() ? nullptr : step->origins[0].get();
    Names operators;
    for (const auto& origin : step->origins) operators.push_back(origin->function);
    if (operators.empty()) operators.push_back(step->label);
    profile.sites.push_back({.kernel = step->label,
                             .operators = operators,
                             .module = module_of(main),
                             .stack = with_scope(outer ? *outer : Names(), main ? main->caller.get() : nullptr),
                             .input_types = names_of(step->inputs),
                             .is_compiled = step->is_compiled,
                             .fallback_reason = step->is_compiled ? "" : why_dispatched(*step),
                             .fallback_source = step->is_compiled || !main ? "" : main->call_site.place(),
                             .flops = step->cost.flops,
                             .bytes = step->cost.bytes});
  }

  Profile profile;

 private:
  struct Frame {
    const Names* stack;
    std::vector<size_t> handovers;  ///< Those that are in progress, the innermost last.
  };

  double now() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - epoch_).count(); }

  void start() {
    for (size_t i = 0; i < counts_before_.size(); ++i) counts_before_[i] = counters_.read(i);
    started_ = now();
  }

  Profile::Sample& stop() {
    const double seconds = now() - started_;
    for (size_t i = 0; i < counts_before_.size(); ++i) profile.counts.push_back(counters_.read(i) - counts_before_[i]);
    return profile.samples.emplace_back(Profile::Sample{0, {started_, seconds}});
  }

  std::chrono::steady_clock::time_point epoch_ = std::chrono::steady_clock::now();
  Counters counters_;
  std::vector<int64_t> counts_before_;
  double started_ = 0;
  const JitNode* last_node_ = nullptr;
  std::vector<Frame> frames_;
  std::set<Names> stacks_;
  std::map<std::tuple<const FunctionSchema*, std::string, Names, Names, std::optional<size_t>>, size_t> node_sites_;
  std::map<std::tuple<std::string, const char*, std::shared_ptr<const Source>, uint32_t>, size_t> handovers_;
  std::map<std::pair<std::shared_ptr<const StepSummary>, const Names*>, size_t> step_sites_;
};

Profiler::Profiler(const std::vector<std::string>& counters) : recorder_(std::make_unique<Recorder>(counters)) {}

Profiler::~Profiler() = default;

const Profile& Profiler::profile() const { return recorder_->profile; }

void Profiler::clear() {
  recorder_->profile.samples.clear();
  recorder_->profile.calls.clear();
  recorder_->profile.counts.clear();
  for (Profile::Handover& handover : recorder_->profile.handovers) handover.count = 0;
}

}  // namespace relight
