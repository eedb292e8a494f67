#pragma once

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <cstddef>
#include <vector>

namespace relight {

/// The first cache lines that running a plan will touch. A method with thousands of small regions does not keep them
/// all in the cache, and asking for the lines together is several times as fast as meeting them one by one.
class Footprint {
 public:
  /// Adds the start of `bytes` bytes, as far as there is room.
  void add(const void* start, size_t bytes) {
    for (size_t at = 0; at < std::min(bytes, most_object_bytes) && lines_.size() < lines_.capacity(); at += line_bytes)
      lines_.push_back(static_cast<const std::byte*>(start) + at);
  }
  template <class T>
  void add(const std::vector<T>& items) {
    add(items.data(), items.size() * sizeof(T));
  }

  void prefetch() const {
    for (const std::byte* line : lines_) __builtin_prefetch(line);
  }

 private:
  static constexpr size_t line_bytes = 64;
  static constexpr size_t most_object_bytes = 6 * line_bytes;
  static constexpr size_t most_lines = 48;

  boost::container::static_vector<const std::byte*, most_lines> lines_;
};

}  // namespace relight
