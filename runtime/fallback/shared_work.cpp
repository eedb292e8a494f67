#include "runtime/fallback/shared_work.h"

#include <algorithm>
#include <exception>
#include <mutex>
#include <utility>

#include "ir/sizes/size.h"

namespace relight {
namespace {

/// A thread takes about this much work at a time.
constexpr int64_t cycles_per_grain = 20000;
/// Longer items stay on the calling thread, where they can look at its budget.
constexpr int64_t most_item_cycles = 1'000'000'000;

thread_local const ThreadLoan::Runner* lent = nullptr;

}  // namespace

ThreadLoan::ThreadLoan(Runner runner) : runner_(std::move(runner)), outer_(std::exchange(lent, &runner_)) {}

ThreadLoan::~ThreadLoan() { lent = outer_; }

void share_work(int64_t count, int64_t item_cycles, const RangeWork& work) {
  const int64_t grain = ceil_div(cycles_per_grain, std::clamp<int64_t>(item_cycles, 1, cycles_per_grain));
  if (!lent || count <= grain || item_cycles > most_item_cycles) {
    work(0, count);
    return;
  }
  std::mutex mutex;
  std::exception_ptr error;
  int64_t failed_at = count;
  (*lent)(count, grain, [&](int64_t begin, int64_t end) {
    try {
      work(begin, end);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (begin < failed_at) error = std::current_exception();
      failed_at = std::min(failed_at, begin);
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace relight
