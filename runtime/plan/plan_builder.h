#pragma once

#include <functional>
#include <unordered_map>

#include "runtime/plan/plan_layout.h"
#include "runtime/plan/plan_parts.h"

namespace relight {

/// The part of building a plan that all backends share: it gives each value of a lowered region its `Address`, and
/// makes the steps that go through the dispatcher.
class PlanBuilder {
 public:
  /// Gives a constant of the graph as the plan is to read it, such as a copy on a GPU.
  using Placer = std::function<Tensor(const Tensor&)>;

  /// Fills `memory` for `graph`, whose last `written` outputs are the new contents of inputs.
  PlanBuilder(const Graph& graph, size_t written, PlanMemory& memory, Placer place = std::identity());

  Size arena_bytes() const { return layout_.arena_bytes(); }

  /// Makes the plan hold `tensor`, and returns the address of its first element.
  Address hold(const Tensor& tensor);
  Address address_of(const Value& value);
  Slot slot_of(const Value& value);
  /// `call` is a node that calls an operator.
  DispatchStep dispatch_step(const JitNode& call);

 private:
  const Graph& graph_;
  PlanLayout layout_;
  PlanMemory& memory_;
  Placer place_;
  std::unordered_map<const Tensor*, Address> constants_;
};

}  // namespace relight
