#pragma once

#include <chrono>
#include <functional>

namespace relight {

/// Work that nobody waits for. One thread does that of the whole process, the most urgent first, and ends when none is
/// left.
///
/// A `fork` finishes all of it first, so the child finds the results and no lock that is held. `exit` drops what has
/// not begun.
class Backlog {
 public:
  Backlog() = default;
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  /// Drops its jobs that have not begun, and waits for the others.
  ~Backlog();

  /// The program must be right without `job`: an exception ends it, and is not reported.
  /// Unless someone waits for it, it begins after `delay` at the earliest, and so do all that are less urgent.
  void add(double urgency, std::function<void()> job, std::chrono::milliseconds delay = {}) const;

  /// Calls `action`, and then helps with the jobs of all backlogs, on `threads` threads, until they are done.
  static void finish_after(const std::function<void()>& action, int threads);
  /// Whether some thread is in such an `action`, so that nothing is gained by putting work off.
  static bool is_awaited();
};

}  // namespace relight
