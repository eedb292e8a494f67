#include "ir/budget.h"

#include "ir/support/error.h"
#include "ir/support/os.h"
#include "ir/support/thread_bounds.h"

namespace relight {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds poll_interval{100};

/// Bytes that count as held for as long as this lives.
class Charge {
 public:
  Charge(std::shared_ptr<std::atomic<int64_t>> held, int64_t bytes, std::shared_ptr<void> next)
      : held_(std::move(held)), bytes_(bytes), next_(std::move(next)) {
    *held_ += bytes_;
  }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { *held_ -= bytes_; }

 private:
  std::shared_ptr<std::atomic<int64_t>> held_;
  int64_t bytes_;
  std::shared_ptr<void> next_;  ///< The same bytes, in another budget.
};

}  // namespace

Budget::Budget(const Terms& terms) : terms_(terms) {
  if (!(terms.seconds.value_or(0) >= 0) || terms.bytes.value_or(0) < 0 || terms.steps.value_or(0) < 0)
    fail(ErrorKind::Usage, "a budget cannot be negative");
}

void Budget::spend(int64_t steps) {
  check(!is_cancelled_, "it was cancelled");
  if (terms_.seconds && std::chrono::duration<double>(os::coarse_now() - start_).count() >= *terms_.seconds)
    fail("it passed its deadline of {} s", *terms_.seconds);
  if (!terms_.steps || steps_.fetch_add(steps) + steps <= *terms_.steps) return;
  if (terms_.step_limit) fail_at_limit(terms_.step_limit, "the work of loading");
  fail("it passed its budget of {} steps", *terms_.steps);
}

void Budget::require(int64_t bytes) const {
  const int64_t held = *held_bytes_;
  if (bytes <= *terms_.bytes - held) return;
  if (terms_.byte_limit) fail_at_limit(terms_.byte_limit, "the size of what loading computes");
  fail("out of memory: {} bytes are needed beside {} in use, and the memory cap is {}", bytes, held, *terms_.bytes);
}

BudgetScope::BudgetScope(Budget* budget, void (*poll)())
    : budget_(budget), poll_(poll), outer_(std::exchange(thread_bounds.innermost_budget, this)) {}

BudgetScope::~BudgetScope() { thread_bounds.innermost_budget = outer_; }

bool BudgetScope::caps_memory() {
  const BudgetScope* scope = thread_bounds.innermost_budget;
  while (scope && !(scope->budget_ && scope->budget_->terms_.bytes)) scope = scope->outer_;
  return scope != nullptr;
}

void BudgetScope::require_memory(int64_t bytes) { charge_memory(bytes); }

std::shared_ptr<void> BudgetScope::charge_memory(int64_t bytes) {
  std::shared_ptr<void> charge;
  for (const BudgetScope* scope = thread_bounds.innermost_budget; scope; scope = scope->outer_) {
    const Budget* budget = scope->budget_;
    if (!budget || !budget->terms_.bytes) continue;
    budget->require(bytes);
    charge = std::make_shared<Charge>(budget->held_bytes_, bytes, std::move(charge));
  }
  return charge;
}

void BudgetScope::spend(int64_t steps) {
  if (budget_) budget_->spend(steps);
  if (!poll_) return;
  const Clock::time_point now = os::coarse_now();
  if (now < next_poll_) return;
  const bool has_just_begun = next_poll_ == Clock::time_point();
  next_poll_ = now + poll_interval;
  if (!has_just_begun) poll_();
}

void checkpoint(int64_t steps) {
  for (BudgetScope* scope = thread_bounds.innermost_budget; scope; scope = scope->outer_) scope->spend(steps);
}

}  // namespace relight
