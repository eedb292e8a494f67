#pragma once

#include <functional>
#include <string>
#include <vector>

namespace relight::cli {

/// Whether any of these `-i` options is a shape with a range of sizes, as in `1x{4..256}:i64`.
bool has_ranges(const std::vector<std::string>& inputs);

/// The ranges of sizes in some `-i` options. `{n=4..256}` names its size, and a later `{n}` repeats it.
class SizeRanges {
 public:
  struct Range {
    std::string name;  ///< One that was given no name has its position as one.
    int64_t least;
    int64_t most;
    std::vector<std::pair<size_t, int64_t>> uses;  ///< The position of each option that has it, and the dimension.
  };

  /// Throws an `ErrorKind::Usage` error for an empty range, and for a name that has none or two.
  explicit SizeRanges(std::vector<std::string> inputs);

  const std::vector<Range>& ranges() const { return ranges_; }
  /// The options, with the size that `choose` picks in place of each range.
  std::vector<std::string> with_sizes(const std::function<int64_t(const Range&)>& choose) const;

 private:
  std::vector<std::string> inputs_;  ///< In those with ranges, each has become `{POSITION}`.
  std::vector<Range> ranges_;
};

}  // namespace relight::cli
