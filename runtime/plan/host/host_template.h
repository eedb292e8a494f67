#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "runtime/plan/host/kernel_alternatives.h"
#include "runtime/plan/kernel_rows.h"
#include "runtime/plan/plan.h"
#include "runtime/plan/plan_parts.h"
#include "runtime/plan/recurrence_node.h"
#include "runtime/plan/step_summary.h"
#include "runtime/plan/workspace.h"
#include "runtime/target.h"

namespace relight {

/// The steps of a region that the host's threads run, in terms of its variable sizes. Its instances are `HostPlan`s.
/// It must be held by a `shared_ptr`.
class HostTemplate final : public PlanTemplate, public std::enable_shared_from_this<HostTemplate> {
 public:
  /// `graph` has been through `lower_region`, and `written` is as for `Plan`.
  HostTemplate(const Graph& graph, std::vector<size_t> written, HostTarget& target, Workspace& workspace);

  std::shared_ptr<const Plan> instance(SizeValues values) const override;
  int64_t bytes() const override { return bytes_ + memory_.own_bytes; }

 private:
  friend class HostPlan;
  class Builder;

  struct KernelStep {
    KernelFunction function;
    std::vector<uint32_t> bases;  ///< The `Address::base` of each operand.
    size_t first_word;            ///< Where the offsets of its operands start in `words_`. Its parameters follow them.
    Size tasks, cycles, scratch_bytes;
    bool is_undoable = false;  ///< See runtime/plan/update_kernel.h.
    bool takes_bands = false;  ///< See runtime/plan/kernel_rows.h.
  };

  /// A kernel that feeds the next step or is fed by the one before, as `chain_products` has found.
  struct Link {
    size_t step;
    bool feeds_next;
    KernelRows rows;
    size_t input, result;  ///< The numbers of the operands that `rows` describes.
    int64_t weight_bytes;
  };

  /// A `prim::Recurrence`. Its body's arena is the scratch memory of the thread that runs it.
  struct RecurrenceStep : RecurrenceTrips<Address> {
    size_t body;  ///< The position of its template in `bodies_`.
  };

  struct Step {
    std::variant<KernelStep, RecurrenceStep, DispatchStep> work;
    int64_t lane;  ///< It is -1 for none.
  };

  Workspace& workspace_;
  std::vector<size_t> written_;
  std::vector<Step> steps_;
  std::vector<StepOutline> outlines_;  ///< The outline of each step.
  std::vector<Link> links_;            ///< They are in the order of their steps.
  VariableWords words_;
  std::vector<std::shared_ptr<const HostTemplate>> bodies_;
  KernelAlternatives alternatives_;
  PlanMemory memory_;
  Size arena_bytes_;
  int64_t cache_bytes_;
  int64_t bytes_ = 0;
};

}  // namespace relight
