#pragma once

#include <vector>

#include "runtime/capture/captured_loops.h"

namespace relight {

/// A loop under capture, which is about to make the trips from `first` to `end`. There is at least one.
struct RemainingTrips {
  const Instruction& loop;
  const Frame& frame;
  int64_t first;
  Size end;
  Args carried;
};

struct RolledLoop {
  enum class Outcome : uint8_t {
    Rolled,
    /// What the loop carries has another form after a trip than before it. That may be so only for the first.
    Unsettled,
    Refused,
  };

  Outcome outcome;
  std::vector<IValue> results;  ///< What the loop carries after its last trip, if it was rolled.
};

/// Records the trips as one `prim::Recurrence` in this thread's capture, or else changes nothing.
///
/// All trips must make the same calls. So the body may use the trip's number only as `TripIndex` allows, and must hand
/// on new tensors of the sizes that it got. It may write to tensors that share their memory with no other that it uses,
/// and append one tensor to each list that it does not read.
RolledLoop roll_loop(const RemainingTrips& trips, CapturedLoops& loops);

}  // namespace relight
