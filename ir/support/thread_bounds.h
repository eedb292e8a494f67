#pragma once

#include <optional>

#include "ir/support/limits.h"
#include "ir/support/os.h"

namespace relight {

class BudgetScope;

/// What bounds the work of one thread. It follows the thread, since every recursion and every long loop consults it.
/// Only limits.cpp and budget.cpp use it directly.
struct ThreadBounds {
  static constexpr Limits default_limits{};

  const Limits* limits = &default_limits;
  BudgetScope* innermost_budget = nullptr;
  int64_t nesting = 0;
  std::optional<os::Stack> stack;  ///< It is looked up when it is first needed.
};

extern constinit thread_local ThreadBounds thread_bounds;

}  // namespace relight
