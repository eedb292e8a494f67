#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace relight {

/// All combinations of the sizes that an exported function takes. Each is a *point*, and points are numbered so that
/// the last size varies fastest. A grid without axes has one point.
class SizeGrid {
 public:
  struct Axis {
    size_t length() const { return most - least + 1; }

    std::string name;
    int64_t least;
    int64_t most;
  };

  /// An export looks at each point, and its tables may have an entry for each.
  static constexpr size_t most_points = size_t{1} << 18;

  SizeGrid() = default;
  /// Throws an `Error` if an axis is empty, or there are too many points.
  explicit SizeGrid(std::vector<Axis> axes);

  const std::vector<Axis>& axes() const { return axes_; }
  size_t point_count() const { return point_count_; }
  std::vector<int64_t> sizes_at(size_t point) const;
  /// The sizes for a message, as in `size_n = 3, size_m = 40`.
  std::string describe(size_t point) const;

 private:
  std::vector<Axis> axes_;
  size_t point_count_ = 1;
};

}  // namespace relight
