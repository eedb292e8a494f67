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
  if (written_.empty()) return false;
  boost::container::small_vector<std::pair<uintptr_t, uintptr_t>, 16> spans;
  for (const Tensor* input : inputs) {
    const auto begin = reinterpret_cast<uintptr_t>(input->address());
    spans.emplace_back(begin, begin + int64_t{input->geometry().span() * size_of(input->dtype())});
  }
  for (const size_t written : written_) {
    const auto [begin, end] = spans[written];
    for (size_t other = 0; other < spans.size(); ++other) {
      if (other != written && std::max(begin, spans[other].first) < std::min(end, spans[other].second)) return true;
    }
  }
  return false;
}

std::shared_ptr<const PlanTemplate> PlanTemplate::of(std::shared_ptr<const Plan> plan) {
  return std::make_shared<const SinglePlan>(std::move(plan));
}

}  // namespace relight
