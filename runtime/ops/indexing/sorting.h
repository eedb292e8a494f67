#pragma once

#include "runtime/ops/elements.h"

namespace relight {

/// Integers that compare as the elements of `self` do, so that one kernel orders every type.
/// Both zeros get the same key, and NaN gets the greatest. Only keys from the same type compare.
Elements<int64_t> sort_keys(const Tensor& self);
inline constexpr int64_t nan_key = INT64_MAX;

}  // namespace relight
