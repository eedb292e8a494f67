#include "backends/cpu/fourier/lower_fourier.h"

#include <cmath>

#include "backends/cpu/fourier/block_transform.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/fourier_tables.h"

namespace relight::cpu {
namespace {

/// Up to this length, idle lanes cost less than two steps do.
constexpr int64_t short_length = 1024;
/// Beyond this many points, a block of signals lies far outside the second-level cache.
constexpr int64_t most_points = 16384;
/// Two steps, on complex numbers, take about this many times as long as one with full lanes.
constexpr int64_t cost_of_two_steps = 4;
/// With fewer rows, the second of two steps leaves so many lanes idle that a convolution costs less.
constexpr int64_t least_rows = 5;

/// The two factors of `length` that are nearest to its root, the smaller one first.
std::array<int64_t, 2> squarest_factors(int64_t length) {
  auto rows = static_cast<int64_t>(std::sqrt(length));
  while (length % rows != 0) --rows;
  return {rows, length / rows};
}

/// 1 or 0. As one function of the sizes, it leaves one guard.
int64_t suits_kernel(int64_t length, int64_t points, int64_t signals, int64_t lanes) {
  return length <= short_length || (signals * cost_of_two_steps > lanes && points <= most_points) ? 1 : 0;
}

Tensor with_tables(FourierCall transform) {
  const Size points = complex_points(transform.length, transform.real_side);
  transform.roots =
      fourier_factors(transform.length, points, promote_types(transform.input.dtype(), DType::ComplexFloat));
  transform.schedule = fourier_schedule(fourier_period(points));
  return fourier(transform);
}

/// One step of Cooley and Tukey, as two batches of transforms with a rotation between them.
Tensor in_two_steps(const FourierCall& transform, Size rows, Size columns) {
  const auto along_columns = [&](const Tensor& matrices) {
    const FourierCall step{transpose(matrices, -1, -2), matrices.size(-2), RealSide::Neither, transform.is_inverse,
                           transform.divisor};
    return step.length <= most_points ? with_tables(step) : fourier(step);
  };
  const Tensor rotations = twiddle_factors(rows, columns, transform.is_inverse, transform.input.dtype());
  const Tensor partial = along_columns(unflatten(transform.input, -1, {rows, columns})) * transpose(rotations, 0, 1);
  return reshape(transpose(along_columns(partial), -1, -2), transform.input.sizes());
}

/// Bluestein's algorithm: between two products with a chirp, the transform is a convolution, which may be padded.
Tensor as_convolution(const FourierCall& transform) {
  const Size length = transform.length;
  const Size period = convolution_period(length);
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
  const Size points = complex_points(transform.length, transform.real_side);
  const Size signals = select(transform.input, -1, 0).numel();
  if (computed<suits_kernel>(transform.length, points, signals, context.lanes(real_type(transform.input.dtype()))) != 0)
    return with_tables(transform);
  if (!is_plain(transform)) return through_plain(transform);
  const auto [rows, columns] = computed<squarest_factors>(transform.length);
  return rows < least_rows ? as_convolution(transform) : in_two_steps(transform, rows, columns);
}

}  // namespace relight::cpu
