#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace relight::exported {

/// The size `factor * symbol + offset`, which is all that `torch.export.Dim` can declare.
struct LinearSize {
  /// Reads SymPy's plain notation, `2*s8 + 1`, or its `srepr`, `Add(Mul(Integer(2), Symbol('s8')), Integer(1))`.
  /// Returns nothing for any other expression, and for text that is none.
  static std::optional<LinearSize> parse(const std::string& text);

  auto operator<=>(const LinearSize&) const = default;

  std::string symbol;  ///< It is empty if `factor` is zero.
  int64_t factor = 0;
  int64_t offset = 0;
};

}  // namespace relight::exported
