#pragma once

#include <optional>
#include <unordered_map>

#include "runtime/interpreter/code.h"

namespace relight {

/// Follows the number of the trip through the body of a loop that is captured once for all its trips.
///
/// That number has no value then. The body may add to it and scale it, and use the results to cut an *item* out of a
/// tensor, as in `x[n - 1 - i]` or `x[:, i * hop : i * hop + width]`.
class TripIndex {
 public:
  /// What a view gives in the first trip, and how many elements further on that lies in each of the next.
  struct Item {
    Tensor first;
    Size stride;
    bool overlaps;  ///< Whether the items of two trips may share elements.
  };

  /// `trip` is the register of the trip's number, which starts at `first`. `count` is at least 1.
  TripIndex(Register trip, int64_t first, Size count) : count_(count), lines_{{trip, {first, 1}}} {}

  /// Whether any of `registers` holds an integer that moves with the trip.
  bool moves(const Registers& registers) const;
  /// If `instruction` computes another such integer, notes that and returns true.
  bool follow(const Instruction& instruction, const Frame& frame);
  /// The item that `instruction` cuts out. There is none unless it has the same sizes in all trips, and lies within
  /// its tensor.
  std::optional<Item> item_of(const Instruction& instruction, const Frame& frame) const;

 private:
  /// The integer `start + trip * slope`.
  struct Line {
    Size start;
    Size slope;
  };

  /// Returns nothing unless the register holds an integer.
  std::optional<Line> line_in(Register id, const Frame& frame) const;
  Size last_of(const Line& line) const;

  Size count_;
  std::unordered_map<Register, Line> lines_;
};

}  // namespace relight
