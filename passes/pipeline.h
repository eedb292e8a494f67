#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace relight {

/// What a pipeline works on: one graph, or the methods of a module, each of which takes `self` first.
struct Unit {
  std::vector<Graph*> graphs;
  std::shared_ptr<Object> self;  ///< It is null if there is no module.
};

/// A named step, which returns whether it changed anything.
struct Pass {
  /// Makes a pass that looks at one graph at a time.
  Pass(std::string name, const std::function<bool(Graph&)>& on_graph);
  Pass(std::string name, std::function<bool(const Unit&)> on_unit) : name(std::move(name)), run(std::move(on_unit)) {}

  std::string name;
  std::function<bool(const Unit&)> run;  ///< It is null for a group.
  std::vector<Pass> group;
};

using Pipeline = std::vector<Pass>;

/// A group that is repeated until none of its passes changes anything.
Pass until_stable(Pipeline passes);

struct PipelineOptions {
  /// A build with RELIGHT_VERIFY always does.
  bool verify_each = false;
  /// A pass is skipped if this returns false.
  std::function<bool(const Pass&)> before_each;
  std::function<void(const Pass&, bool has_changed, std::chrono::duration<double>)> after_each;
};

/// Returns whether anything changed. An `InternalError` names the pass that it arose in.
bool run_pipeline(const Pipeline& pipeline, const Unit& unit, const PipelineOptions& options = {});

}  // namespace relight
