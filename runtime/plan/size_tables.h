#pragma once

#include <memory>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/dispatch/operator.h"
#include "runtime/plan/plan.h"

namespace relight {

/// The calls in a lowered region that have no generated code and compute tensors from variable sizes alone, such as the
/// weights of a resizing. Each instance makes them once, so that a shape that is repeated does not pay for them again.
class SizeTables {
 public:
  /// Takes those calls out of `graph`, and adds an input for each of their results.
  explicit SizeTables(Graph& graph);

  /// Given a template of the changed graph, returns one whose plans take only the inputs that it had before.
  std::shared_ptr<const PlanTemplate> supplied_to(std::shared_ptr<const PlanTemplate> plans) &&;

  /// Throws what an operator throws.
  std::vector<Tensor> compute(const SizeValues& values) const;

 private:
  struct Call {
    const Operator* op;
    std::vector<IValue> arguments;
  };

  std::vector<Call> calls_;
  std::vector<Geometry> layouts_;  ///< The layout of each new input.
};

}  // namespace relight
