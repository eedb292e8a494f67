#include "tools/cli/size_ranges.h"

#include <algorithm>
#include <regex>

#include "ir/support/error.h"

namespace relight::cli {
namespace {

/// Its groups are the name of a range, its two bounds, and a name that stands alone.
constexpr const char* range_pattern = R"(\{(?:(?:([A-Za-z_]\w*)=)?(\d{1,18})\.\.(\d{1,18})|([A-Za-z_]\w*))\})";
/// No shape is longer, and a longer text would take `std::regex` deep into the stack.
constexpr size_t longest_shape = 512;

bool is_ranged_shape(const std::string& input) {
  static const std::regex shape(fmt::format(R"((\w+=)?\[? *(\d+|{0})( *[x,] *(\d+|{0}))* *\]?(:\w+)?)", range_pattern));
  return input.size() <= longest_shape && input.find('{') != std::string::npos && std::regex_match(input, shape);
}

using Range = SizeRanges::Range;

/// The position of the range that a match of `range_pattern` names, or adds to `ranges`.
size_t position_of(const std::smatch& found, std::vector<Range>& ranges) {
  const std::string name = found[found[4].matched ? 4 : 1];
  const size_t position = std::ranges::find(ranges, name, &Range::name) - ranges.begin();
  if (found[4].matched) {
    if (position < ranges.size()) return position;
    fail(ErrorKind::Usage, "{} needs a range before it, as in {{{}=1..512}}", found.str(), name);
  }
  const Range range{name.empty() ? std::to_string(position) : name, std::stoll(found[2]), std::stoll(found[3])};
  if (range.least > range.most) fail(ErrorKind::Usage, "the range {} holds no sizes", found.str());
  if (position < ranges.size()) fail(ErrorKind::Usage, "{} has a range already; repeat it as {{{}}}", name, name);
  ranges.push_back(range);
  return position;
}

}  // namespace

bool has_ranges(const std::vector<std::string>& inputs) { return std::ranges::any_of(inputs, is_ranged_shape); }

SizeRanges::SizeRanges(std::vector<std::string> inputs) : inputs_(std::move(inputs)) {
  static const std::regex range(range_pattern);
  for (size_t option = 0; option < inputs_.size(); ++option) {
    std::string& input = inputs_[option];
    if (!is_ranged_shape(input)) continue;
    for (std::smatch found; std::regex_search(input, found, range);) {
      const size_t position = position_of(found, ranges_);
      const std::string before = found.prefix();
      const std::string_view sizes_before = std::string_view(before).substr(before.find('=') + 1);
      ranges_[position].uses.emplace_back(
          option, std::ranges::count(sizes_before, 'x') + std::ranges::count(sizes_before, ','));
      input = fmt::format("{}{{{}}}{}", before, position, found.suffix().str());
    }
  }
}

std::vector<std::string> SizeRanges::with_sizes(const std::function<int64_t(const Range&)>& choose) const {
  std::vector<std::string> inputs = inputs_;
  for (size_t position = 0; position < ranges_.size(); ++position) {
    const std::string mark = fmt::format("{{{}}}", position);
    const std::string size = std::to_string(choose(ranges_[position]));
    for (const auto& [option, dim] : ranges_[position].uses)
      inputs[option].replace(inputs[option].find(mark), mark.size(), size);
  }
  return inputs;
}

}  // namespace relight::cli
