#pragma once

#include <cstdint>

namespace relight {

/// The argument `kind` of `relight::scan`. Among equal extremes the latest counts, and NaN is the most extreme.
enum class Scan : uint8_t { Sum, Product, Max, Min, LogSumExp };

}  // namespace relight
