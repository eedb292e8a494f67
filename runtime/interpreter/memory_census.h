#pragma once

#include <atomic>
#include <chrono>

#include "runtime/interpreter/code.h"

namespace relight {

/// Estimates the memory of the strings and containers in `value`, without the elements of tensors.
int64_t container_bytes(const IValue& value);

/// Holds the strings and containers of one call to the memory cap.
///
/// Tensors are counted as they are allocated, but these grow in too many places. So they are counted from time to time.
class MemoryCensus {
 public:
  /// When the next count is due. Calls hand this on, so that short ones do not each count anew.
  using Schedule = std::atomic<std::chrono::steady_clock::time_point>;

  explicit MemoryCensus(Schedule& schedule) : schedule_(schedule), due_(schedule) {}

  /// Throws if a count is due, and what `frame` holds does not fit in this thread's budgets beside its tensors.
  void take(const Frame& frame);

 private:
  Schedule& schedule_;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace relight
