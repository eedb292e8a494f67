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

/// What a template remembers of the node behind one of its steps, in terms of its variable sizes.
struct StepOutline {
  /// `node` is a kernel, a recurrence, an overwrite or a call in a lowered region.
  explicit StepOutline(const JitNode& node);

  struct Call {
    const Operator* op;
    std::shared_ptr<const Scope> scope;
    std::vector<TypePtr> inputs;
    std::vector<TypePtr> outputs;
  };

  Symbol kind;
  const Operator* op;
  std::vector<Call> calls;
  Size repeats = 1;  ///< How often the calls are made.
  std::vector<TypePtr> inputs;
  std::vector<TypePtr> outputs;  ///< For a kernel, this is its space with the strides of its store.
};

/// What observers are told of a step.
struct StepSummary {
  explicit StepSummary(const StepOutline& outline, const SizeValues& values = {});

  /// The operators in a kernel and the sizes of its result: `convolution add relu [1, 64, 56, 56]`.
  std::string label;
  bool is_compiled;    ///< If this is false, the step goes through the dispatcher.
  const Operator* op;  ///< The operator, if the step is a call.
  /// The calls in the model that it does work for, the costliest first. The innermost scope of each has the name of
  /// the operator that was called.
  std::vector<std::shared_ptr<const Scope>> origins;
  std::vector<TypePtr> inputs;
  Cost cost;
  double largest_share = 1;  ///< The part of its work that falls to the busiest of the host's threads.
  int64_t bands = 0;  ///< The bands in which its chain runs when nothing observes it. It is zero if there are none.
};

}  // namespace relight
