#pragma once

#include <cstdint>

#include "ir/budget.h"
#include "ir/sizes/size.h"

/// Arithmetic on the sizes, strides and paddings that a model chooses.
namespace relight {

/// No tensor has a larger size, stride, offset or number of elements. So a sum of up to seven cannot overflow.
inline constexpr int64_t largest_extent = int64_t{1} << 60;

/// `value`. Throws if it is further from zero than `largest_extent`.
inline Size bounded(Size value) {
  check(value >= -largest_extent && value <= largest_extent, "{} would overflow a tensor's sizes", value);
  return value;
}

/// Returns `a * b`, which is checked in the same way.
inline Size bounded_product(Size a, Size b) {
  const std::optional<Size> product = checked_product(a, b);
  if (!product) fail("{} times {} would overflow a tensor's sizes", a, b);
  return bounded(*product);
}

/// The number of elements from the first tap of a window to its last.
inline Size window_reach(Size taps, Size dilation) { return bounded_product(bounded(taps) - 1, dilation) + 1; }

/// Throws unless `count` values of type `T` fit in this thread's budgets. For memory that is not in proportion to a
/// tensor which has been allocated already.
template <class T>
void require_room(int64_t count) {
  int64_t bytes = 0;
  check(!__builtin_mul_overflow(count, int64_t{sizeof(T)}, &bytes), "out of memory: cannot allocate {} values", count);
  if (bytes > 0) BudgetScope::require_memory(bytes);
}

}  // namespace relight
