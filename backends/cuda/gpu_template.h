#pragma once

#include <functional>
#include <memory>

#include "ir/graph/graph.h"
#include "runtime/plan/plan.h"

namespace relight::cuda {

/// A lowered region with variable sizes. NVIDIA's libraries choose their algorithms for exact sizes, so each instance
/// describes and binds the launches anew. It is spared capture and lowering.
class GpuTemplate final : public PlanTemplate {
 public:
  /// Makes the plan of a lowered graph whose sizes are plain.
  using Planner = std::function<std::shared_ptr<const Plan>(const Graph&)>;

  GpuTemplate(const Graph& graph, Planner plan) : graph_(graph.clone()), plan_(std::move(plan)) {}

  std::shared_ptr<const Plan> instance(SizeValues values) const override;
  int64_t bytes() const override;

 private:
  std::shared_ptr<const Graph> graph_;
  Planner plan_;
};

}  // namespace relight::cuda
