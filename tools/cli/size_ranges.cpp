#include "tools/cli/size_ranges.h"

#include <algorithm>
#include <map>
#include <regex>

#include "ir/support/error.h"

namespace relight::cli {
namespace {

/// Its groups are the name of a range, its two bounds, and a name that stands alone.
constexpr const char* range_pattern = R"(\{(?:(?:([A-Za-z_]\w*)=)?(\d{1,18})\.\.(\d{1,18})|([A-Za-z_]\w*))\})";
/// No shape is longer, and a longer text would take `std::regex` deep into the stack.
constexpr size_t longest_shape = 512;

bool is_ranged_shape(const std::string& input) {
  static const std::regex shape(fmt::format(R"((\w+=)?([\[\]\dx, ]|{})+(:\w+)?)", range_pattern));
  return input.size() <= longest_shape && input.find('{') != std::string::npos && std::regex_match(input, shape);
}

}  // namespace

bool has_ranges(const std::vector<std::string>& inputs) { return std::ranges::any_of(inputs, is_ranged_shape); }

std::vector<std::string> draw_sizes(std::vector<std::string> inputs, std::mt19937_64& random) {
  static const std::regex range(range_pattern);
  std::map<std::string, int64_t> named;
  const auto size_for = [&](const std::smatch& found) {
    if (found[4].matched) {
      const auto known = named.find(found[4]);
      if (known == named.end())
        fail(ErrorKind::Usage, "{} needs a range before it, as in {{{}=1..512}}", found.str(), found.str(4));
      return known->second;
    }
    const int64_t least = std::stoll(found[2]);
    const int64_t most = std::stoll(found[3]);
    if (least > most) fail(ErrorKind::Usage, "the range {} holds no sizes", found.str());
    return named[found[1]] = std::uniform_int_distribution(least, most)(random);
  };
  for (std::string& input : inputs) {
    if (!is_ranged_shape(input)) continue;
    for (std::smatch found; std::regex_search(input, found, range);)
      input = fmt::format("{}{}{}", found.prefix().str(), size_for(found), found.suffix().str());
  }
  return inputs;
}

}  // namespace relight::cli
