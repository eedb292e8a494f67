#pragma once

#include <cstdint>
#include <functional>

/// Lets a C++ kernel divide its work among the threads of the plan that calls it. Anywhere else it works alone.
namespace relight {

/// Work on the items from `begin` to `end`.
using RangeWork = std::function<void(int64_t begin, int64_t end)>;

/// Calls `work` on ranges that cover `[0, count)`, where an item takes about `item_cycles`. It may run on other
/// threads, so it must call no operator and make no tensor. If it throws, the error of the earliest range is thrown
/// here.
void share_work(int64_t count, int64_t item_cycles, const RangeWork& work);

/// Lends threads to the calls of `share_work` on this thread, for as long as it lives.
class ThreadLoan {
 public:
  /// Runs `work`, which does not throw, on ranges of at most `grain` items.
  using Runner = std::function<void(int64_t count, int64_t grain, const RangeWork& work)>;

  explicit ThreadLoan(Runner runner);
  ThreadLoan(const ThreadLoan&) = delete;
  ThreadLoan& operator=(const ThreadLoan&) = delete;
  ~ThreadLoan();

 private:
  Runner runner_;
  const Runner* outer_;
};

}  // namespace relight
