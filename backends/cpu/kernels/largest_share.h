#pragma once

#include "ir/sizes/size.h"

namespace relight::cpu {

/// The most that one of `parts` gets if `total` is divided evenly among them.
///
/// `ceil_div` would guard on whether a variable `parts` exceeds `total`, and so cost a capture when that changes.
inline Size largest_share(Size total, Size parts) { return computed<floor_quotient>(total + parts - 1, parts); }

}  // namespace relight::cpu
