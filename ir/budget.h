#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "ir/support/limits.h"

namespace relight {

/// The time and memory that loads and calls may take, and a way to cancel them. Any number of threads may share one.
///
///     Budget budget({.seconds = 2, .bytes = 1 << 30});
///     const BudgetScope scope(&budget);
///     session.forward({{x}});  // Throws an `Error` once the budget is spent, or another thread has cancelled it.
///
/// The model stays usable. Its state is as after any other error.
class Budget {
 public:
  struct Terms {
    /// The time that is left, counted from now.
    std::optional<double> seconds;
    /// The cap on the tensors that were allocated under the budget and still live, with a running method's lists and
    /// strings.
    std::optional<int64_t> bytes;
    /// A measure of work that is the same on every machine: about an instruction, or a few hundred elements.
    std::optional<int64_t> steps;
    /// What the error names, if `bytes` or `steps` come from a limit.
    Limit byte_limit = nullptr;
    Limit step_limit = nullptr;
  };

  explicit Budget(const Terms& terms);

  /// It is safe in a signal handler.
  void cancel() { is_cancelled_ = true; }

 private:
  friend class BudgetScope;

  void spend(int64_t steps);
  void require(int64_t bytes) const;

  Terms terms_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<int64_t> steps_ = 0;
  std::shared_ptr<std::atomic<int64_t>> held_bytes_ =
      std::make_shared<std::atomic<int64_t>>();  ///< Tensors outlive us.
};

/// Has this thread's work draw on a budget, and on those of the scopes around it.
class BudgetScope {
 public:
  /// `budget` may be null. During long work `poll` is called ten times a second, and may throw to stop it.
  explicit BudgetScope(Budget* budget, void (*poll)() = nullptr);
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;
  ~BudgetScope();

  static bool caps_memory();
  /// Throws unless `bytes` more fit in this thread's budgets.
  static void require_memory(int64_t bytes);
  /// Checks the same, and counts the bytes as held for as long as the result lives. That is null if nothing caps
  /// memory.
  static std::shared_ptr<void> charge_memory(int64_t bytes);

 private:
  friend void checkpoint(int64_t steps);

  void spend(int64_t steps);

  Budget* budget_;
  void (*poll_)();
  std::chrono::steady_clock::time_point next_poll_{};
  BudgetScope* outer_;
};

/// Throws if one of this thread's budgets is spent or cancelled. It takes a few nanoseconds, and belongs in each loop
/// that a model can make endless.
void checkpoint(int64_t steps = 1);

}  // namespace relight
