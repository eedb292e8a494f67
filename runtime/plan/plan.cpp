#include "runtime/plan/plan.h"

namespace relight {
namespace {

class SinglePlan final : public PlanTemplate {
 public:
  explicit SinglePlan(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

  std::shared_ptr<const Plan> instance(SizeValues /*values*/) const override { return plan_; }
  int64_t bytes() const override { return 0; }

 private:
  std::shared_ptr<const Plan> plan_;
};

}  // namespace

bool Plan::has_overlap(Inputs inputs) const {
  for (const size_t written : written_) {
    for (size_t other = 0; other < inputs.size(); ++other) {
      if (other != written && spans_overlap(*inputs[written], *inputs[other])) return true;
    }
  }
  return false;
}

std::shared_ptr<const PlanTemplate> PlanTemplate::of(std::shared_ptr<const Plan> plan) {
  return std::make_shared<const SinglePlan>(std::move(plan));
}

}  // namespace relight
