#include "passes/pipeline.h"

#include "ir/budget.h"
#include "ir/graph/verifier.h"

namespace relight {
namespace {

/// Passes that undo each other would otherwise never stop.
constexpr int most_rounds = 32;

#ifdef RELIGHT_VERIFY
constexpr bool is_checked_build = true;
#else
constexpr bool is_checked_build = false;
#endif

bool run_pass(const Pass& pass, const Unit& unit, const PipelineOptions& options) {
  if (options.before_each && !options.before_each(pass)) return false;
  checkpoint();
  try {
    const auto start = std::chrono::steady_clock::now();
    const bool has_changed = pass.run(unit);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (has_changed && (options.verify_each || is_checked_build)) {
      for (const Graph* graph : unit.graphs) verify(*graph);
    }
    if (options.after_each) options.after_each(pass, has_changed, time);
    return has_changed;
  } catch (const InternalError& error) {
    internal_error("in the pass {}: {}", pass.name, error.what());
  }
}

bool run_group(const Pipeline& group, const Unit& unit, const PipelineOptions& options) {
  int rounds = 0;
  while (rounds < most_rounds && run_pipeline(group, unit, options)) ++rounds;
  return rounds > 0;
}

}  // namespace

Pass::Pass(std::string name, const std::function<bool(Graph&)>& on_graph) : name(std::move(name)) {
  run = [on_graph](const Unit& unit) {
    bool has_changed = false;
    for (Graph* graph : unit.graphs) has_changed |= on_graph(*graph);
    return has_changed;
  };
}

Pass until_stable(Pipeline passes) {
  Pass repeated("until_stable", std::function<bool(const Unit&)>());
  repeated.group = std::move(passes);
  return repeated;
}

bool run_pipeline(const Pipeline& pipeline, const Unit& unit, const PipelineOptions& options) {
  bool has_changed = false;
  for (const Pass& pass : pipeline)
    has_changed |= pass.run ? run_pass(pass, unit, options) : run_group(pass.group, unit, options);
  return has_changed;
}

}  // namespace relight
