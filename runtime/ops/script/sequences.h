#pragma once

#include <cstdint>
#include <optional>

/// Python's rules for positions in lists and strings.
namespace relight {

/// `index` counted from the start, if it counted from the end, and then clamped to `0 ... size`.
int64_t clamp_position(int64_t index, int64_t size);

/// The positions that `[start:end:step]` selects among `size` items.
struct Slice {
  Slice(int64_t size, std::optional<int64_t> start, std::optional<int64_t> end, int64_t step);

  template <class Sequence>
  Sequence of(const Sequence& items) const {
    Sequence result;
    result.reserve(count);
    for (int64_t i = 0; i < count; ++i) result.push_back(items[first + i * step]);
    return result;
  }

  int64_t first;
  int64_t count;
  int64_t step;
};

}  // namespace relight
