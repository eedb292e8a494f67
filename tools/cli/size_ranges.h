#pragma once

#include <random>
#include <string>
#include <vector>

namespace relight::cli {

/// Whether any of these `-i` options is a shape with a range of sizes, as in `1x{4..256}:i64`.
bool has_ranges(const std::vector<std::string>& inputs);

/// The options with a size drawn from each range. `{n=4..256}` names its size, and a later `{n}` repeats it.
/// Throws an `ErrorKind::Usage` error for an empty range, or a name that has none.
std::vector<std::string> draw_sizes(std::vector<std::string> inputs, std::mt19937_64& random);

}  // namespace relight::cli
