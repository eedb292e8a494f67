#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/dispatch/operator.h"

namespace relight {

/// What a call costs by the direct algorithm, and the least memory that it must read and write.
struct Cost {
  double flops = 0;
  double bytes = 0;
};

/// Estimates a call on tensors of these types, where `inputs` has one for each argument. Products, convolutions and
/// attention are counted in full, views as nothing, and all else as one operation an element.
Cost cost_of(const Operator& op, std::span<const TypePtr> inputs, std::span<const TypePtr> outputs);

/// What a plan remembers of the node behind one of its steps, for observers.
struct StepSummary {
  /// `node` is a kernel, an overwrite or a call in a lowered region.
  explicit StepSummary(const JitNode& node);

  /// The operators in a kernel and the sizes of its result: `convolution add relu [1, 64, 56, 56]`.
  std::string label;
  bool is_compiled;    ///< If this is false, the step goes through the dispatcher.
  const Operator* op;  ///< The operator, if the step is a call.
  /// The calls in the model that it does work for, the costliest first. The innermost scope of each has the name of
  /// the operator that was called.
  std::vector<std::shared_ptr<const Scope>> origins;
  std::vector<TypePtr> inputs;
  Cost cost;
};

}  // namespace relight
