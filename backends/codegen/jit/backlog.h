#pragma once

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

  /// `job` must not throw.
  void add(double urgency, std::function<void()> job) const;

  /// Helps with the jobs of all backlogs, on `threads` threads, and returns when they are done.
  static void finish(int threads);
};

}  // namespace relight
