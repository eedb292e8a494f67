#include "backends/cpu/size_grid.h"

#include <fmt/ranges.h>

#include "ir/support/error.h"

namespace relight {

SizeGrid::SizeGrid(std::vector<Axis> axes) : axes_(std::move(axes)) {
  for (const Axis& axis : axes_) {
    if (axis.least < 0 || axis.least > axis.most)
      fail(ErrorKind::Usage, "there are no sizes from {} to {}", axis.least, axis.most);
    if (axis.length() > most_points / point_count_)
      fail(ErrorKind::Unsupported, "the ranges of one method may hold at most {} combinations of sizes", most_points);
    point_count_ *= axis.length();
  }
}

std::vector<int64_t> SizeGrid::sizes_at(size_t point) const {
  std::vector<int64_t> sizes(axes_.size());
  for (size_t i = axes_.size(); i-- > 0; point /= axes_[i].length())
    sizes[i] = axes_[i].least + static_cast<int64_t>(point % axes_[i].length());
  return sizes;
}

std::string SizeGrid::describe(size_t point) const {
  std::vector<std::string> parts;
  for (const int64_t size : sizes_at(point)) parts.push_back(fmt::format("{} = {}", axes_[parts.size()].name, size));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace relight
