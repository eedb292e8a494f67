#include "api/inspect/observe_call.h"

#include <map>

#include "api/isolate.h"
#include "passes/pipeline.h"
#include "runtime/plan/observer.h"
#include "runtime/plan/step_summary.h"

namespace relight {
namespace {

/// What a call has in common with its copy in the compiled model.
using CallSite = std::tuple<std::string, const Source*, uint32_t, uint32_t, const Scope*>;

CallSite site_of(const std::string& op, const SourceRange& range, const Scope* scope) {
  return {op, range.source.get(), range.begin, range.end, scope};
}

struct TypeRecorder : Observer {
  void after_node(const JitNode& node, const Location& /*location*/, Args inputs, const IValue& result) override {
    for (size_t i = 0; i < inputs.size(); ++i) record(node.input(i), inputs[i]);
    for (const Value* output : node.outputs())
      record(output, node.outputs().size() == 1 ? result : result.items()[output->index()]);
    nodes[site_of(node.kind().str(), node.location.range, node.location.scope.get())].insert(&node);
  }

  void record(const Value* value, const IValue& actual) {
    if (actual.is_tensor()) types.try_emplace(value, actual.type());
  }

  std::unordered_map<const Value*, TypePtr> types;
  std::map<CallSite, std::set<const JitNode*>> nodes;
};

struct KernelRecorder : Observer {
  void after_step(const std::shared_ptr<const StepSummary>& step) override {
    if (!step->is_compiled) return;
    const int number = numbers.try_emplace(step, numbers.size() + 1).first->second;
    for (const auto& origin : step->origins)
      kernels[site_of(origin->function, origin->call_site, origin->caller.get())].insert(number);
  }

  std::map<std::shared_ptr<const StepSummary>, int> numbers;
  std::map<CallSite, std::set<int>> kernels;
};

}  // namespace

Observations observe_call(const Module& module, const MemberPath& method, const Inputs& inputs, Options options) {
  const bool shows_kernels = options.opt_level == 2;
  options.edit_pipeline = [](Pipeline& pipeline) { pipeline.clear(); };
  const auto call_at = [&](int level) {
    options.opt_level = level;
    Session(std::make_shared<const Model>(module, std::make_shared<Metadata>(), options)).call(method, isolate(inputs));
  };
  TypeRecorder interpreted;
  call_at(0);
  Observations observations{std::move(interpreted.types)};
  if (!shows_kernels) return observations;

  KernelRecorder compiled;
  call_at(2);
  for (const auto& [site, numbers] : compiled.kernels) {
    for (const JitNode* node : interpreted.nodes[site]) observations.kernels[node] = numbers;
  }
  return observations;
}

}  // namespace relight
