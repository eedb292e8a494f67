#include "backends/cpu/fourier/lower_fourier.h"

#include <bit>
#include <cmath>

#include "backends/cpu/fourier/block_transform.h"
#include "ir/sizes/extents.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/fourier_tables.h"

namespace relight::cpu {
namespace {

/// A pass takes time in proportion to its radix. Beyond this one, a convolution costs less.
constexpr int64_t largest_radix = 127;
/// Up to this length, idle lanes cost less than two steps do.
constexpr int64_t short_length = 1024;
/// Beyond this many points, a block of signals lies far outside the second-level cache.
constexpr int64_t most_points = 16384;
/// Two steps, on complex numbers, take about this many times as long as one with full lanes.
constexpr int64_t cost_of_two_steps = 4;

/// The two factors of `length` that are nearest to its root, the smaller one first.
std::array<int64_t, 2> squarest_factors(int64_t length) {
  auto rows = static_cast<int64_t>(std::sqrt(length));
  while (length % rows != 0) --rows;
  return {rows, length / rows};
}

/// A length with only the smallest prime factors that is at least `least`, and not much more.
int64_t quick_length(int64_t least) {
  int64_t best = INT64_MAX;
  for (const int64_t odd : {1, 3, 5, 9, 15})
    best = std::min(best, odd * static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(least, odd))));
  return best;
}

bool suits_kernel(const FourierCall& transform, int lanes) {
  if (transform.length <= short_length) return true;
  const Size signals = select(transform.input, -1, 0).numel();
  return signals * cost_of_two_steps > lanes &&
         transform.length <= most_points * (transform.real_side == RealSide::Neither ? 1 : 2);
}

Tensor with_tables(FourierCall transform) {
  transform.roots = unit_roots(transform.length, promote_types(transform.input.dtype(), DType::ComplexFloat));
  transform.schedule = fourier_schedule(complex_points(transform.length, transform.real_side));
  return fourier(transform);
}

/// One step of Cooley and Tukey, as two batches of transforms with a rotation between them.
Tensor in_two_steps(const FourierCall& transform) {
  const auto along_columns = [&](const Tensor& matrices) {
    return fourier(
        {transpose(matrices, -1, -2), matrices.size(-2), RealSide::Neither, transform.is_inverse, transform.divisor});
  };
  const auto [rows, columns] = computed<squarest_factors>(transform.length);
  const Tensor rotations = twiddle_factors(rows, columns, transform.is_inverse, transform.input.dtype());
  const Tensor partial = along_columns(unflatten(transform.input, -1, {rows, columns})) * transpose(rotations, 0, 1);
  return reshape(transpose(along_columns(partial), -1, -2), transform.input.sizes());
}

/// Bluestein's algorithm: between two products with a chirp, the transform is a convolution, which may be padded.
Tensor as_convolution(const FourierCall& transform) {
  const Size length = transform.length;
  const Size period = computed<quick_length>(bounded(2 * length) - 1);
  const DType dtype = transform.input.dtype();
  const Tensor rotations = narrow(chirp(length, period, transform.is_inverse, dtype), 0, 0, length);
  const Tensor filter = fourier({.input = chirp(length, period, !transform.is_inverse, dtype), .length = period});
  const Tensor spectrum = fourier({.input = transform.input * rotations, .length = period}) * filter;
  const Tensor convolved = fourier({spectrum, period, RealSide::Neither, true, Divisor::Length});
  const Tensor sums = narrow(convolved, -1, 0, length) * rotations;
  return transform.divisor == Divisor::One ? sums : sums * scale_of(transform);
}

}  // namespace

std::optional<IValue> lower_fourier(const FourierCall& transform, const Context& context) {
  if (transform.roots.defined() || transform.input.numel() == 0) return std::nullopt;
  const bool has_small_factors = computed<has_only_factors_up_to>(transform.length, largest_radix) != 0;
  if (has_small_factors && suits_kernel(transform, context.lanes(real_type(transform.input.dtype()))))
    return with_tables(transform);
  if (!is_plain(transform)) return through_plain(transform);
  return has_small_factors ? in_two_steps(transform) : as_convolution(transform);
}

}  // namespace relight::cpu
