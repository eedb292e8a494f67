#include "ir/budget.h"
#include "runtime/dispatch/dispatcher.h"
#include "tests/fuzz/fuzz.h"

/// Builds the table of operators before any input is timed.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {  // NOLINT(readability-identifier-naming)
  relight::Dispatcher::instance().operators();
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace relight;
  // Small, so that an input that only asks for much work ends soon, and the same way each time.
  constexpr Limits limits{.pickled_values = 100'000, .inlined_nodes = 10'000};
  const LimitScope limit_scope(limits);
  Budget budget({.bytes = 16 << 20, .steps = 20'000});
  const BudgetScope budget_scope(&budget);
  try {
    fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a clear refusal is a right answer.
  }
  return 0;
}
