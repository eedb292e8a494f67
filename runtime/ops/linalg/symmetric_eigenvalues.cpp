#include <cfloat>

#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/linalg/matrix_bundle.h"

/// The eigenvalues of Hermitian matrices without their vectors, which allows an iteration with few square roots.
namespace relight::matrices {
namespace {

/// A symmetric tridiagonal matrix whose greatest element is about 1.
class Tridiagonal {
 public:
  /// `squares[i]` is the square of the element between `diagonal[i]` and `diagonal[i + 1]`. The last is ignored.
  Tridiagonal(std::span<double> diagonal, std::span<double> squares) : diagonal_(diagonal), squares_(squares) {}

  /// Leaves the eigenvalues on the diagonal, in no order.
  void diagonalize() {
    constexpr int64_t most_sweeps_per_value = 30;
    const int64_t size = std::ssize(diagonal_);
    // PyTorch has a formula for two rows, and so no iteration that could fail.
    if (size == 2 && !std::isfinite(diagonal_[0] + diagonal_[1] + squares_[0])) {
      std::ranges::fill(diagonal_, NAN);
      return;
    }
    for (int64_t top = 0, sweeps = 0; top + 1 < size;) {
      int64_t bottom = top;
      while (bottom + 1 < size && !is_negligible(bottom)) ++bottom;
      if (bottom == top) {
        ++top;
        continue;
      }
      check(++sweeps <= most_sweeps_per_value * size, "the algorithm failed to converge");
      sweep(top, bottom);
    }
  }

 private:
  bool is_negligible(int64_t i) const {
    constexpr double least_square = 1e-200;
    return squares_[i] <= (DBL_EPSILON * DBL_EPSILON * std::abs(diagonal_[i] * diagonal_[i + 1])) + least_square;
  }

  /// The eigenvalue of the 2 x 2 block at `top` that is nearer to its first element.
  double wilkinson_shift(int64_t top) const {
    const double half_gap = (diagonal_[top + 1] - diagonal_[top]) / 2;
    const double radius = std::sqrt((half_gap * half_gap) + squares_[top]);
    return diagonal_[top] - (squares_[top] / (half_gap + std::copysign(radius, half_gap)));
  }

  /// One shifted QL step on the rows from `top` to `bottom`, in the form of Pal, Walker and Kahan. It needs only the
  /// squares of the rotations' sines and cosines.
  void sweep(int64_t top, int64_t bottom) {
    const double shift = wilkinson_shift(top);
    double cosine = 1;
    double sine = 0;
    double gamma = diagonal_[bottom] - shift;
    double pivot = gamma * gamma;
    for (int64_t i = bottom - 1; i >= top; --i) {
      const double square = squares_[i];
      const double length = pivot + square;
      if (i + 1 < bottom) squares_[i + 1] = sine * length;
      const double last_cosine = std::exchange(cosine, pivot / length);
      const double secant = length / pivot;
      sine = square / length;
      const double last_gamma = std::exchange(gamma, (cosine * (diagonal_[i] - shift)) - (sine * gamma));
      diagonal_[i + 1] = last_gamma + (diagonal_[i] - gamma);
      pivot = cosine >= DBL_MIN ? gamma * gamma * secant : last_cosine * square;
    }
    squares_[top] = sine * pivot;
    diagonal_[top] = shift + gamma;
  }

  std::span<double> diagonal_;
  std::span<double> squares_;
};

/// Divides the lower triangle of each lane by its greatest magnitude, and returns those.
template <class Number>
std::array<double, lane_count<Number>> normalize(Bundle<Number>& a) {
  std::array<double, lane_count<Number>> scales{};
  Number divisor;
  for (int i = 0; i < lane_count<Number>; ++i) {
    for (int64_t row = 0; row < a.columns(); ++row) {
      lane(a[row][row], i) = std::real(lane(a[row][row], i));
      for (int64_t column = 0; column <= row; ++column)
        scales[i] = std::max(scales[i], std::abs(lane(a[row][column], i)));
    }
    if (scales[i] == 0 || std::isinf(scales[i])) scales[i] = 1;
    lane(divisor, i) = scales[i];
  }
  for (int64_t row = 0; row < a.columns(); ++row) {
    for (int64_t column = 0; column <= row; ++column) a[row][column] /= divisor;
  }
  return scales;
}

/// Turns the `length` elements of `v` into a vector for which `1 - v v*` is a reflection that would have left only the
/// last of them. Returns the sum of their squares.
template <class Number>
Number make_reflector(Number* v, int64_t length) {
  Number squares(0.0);
  for (int64_t k = 0; k < length; ++k) squares += v[k] * conjugate_of(v[k]);
  Number scale(0.0);
  for (int i = 0; i < lane_count<Number>; ++i) {
    auto& last = lane(v[length - 1], i);
    const double square = std::real(lane(squares, i));
    if (square < DBL_MIN) continue;
    const double norm = std::sqrt(square);
    const double size = std::abs(last);
    last = size == 0 ? norm : last + (last / size * norm);
    lane(scale, i) = 1 / std::sqrt(square + (norm * size));
  }
  for (int64_t k = 0; k < length; ++k) v[k] = conjugate_of(v[k]) * scale;
  return squares;
}

/// Reflects both sides of the first `size` rows and columns in the vector that `make_reflector` has left in row `size`.
/// It reads and writes the lower triangle, and uses `w` as scratch memory.
template <class Number>
void reflect_both_sides(Bundle<Number>& a, int64_t size, Number* __restrict w) {
  const Number* const __restrict v = a[size];
  for (int64_t row = 0; row < size; ++row) {
    Number sum = a[row][row] * v[row];
    for (int64_t column = 0; column < row; ++column) {
      sum += a[row][column] * v[column];
      w[column] += conjugate_of(a[row][column]) * v[row];
    }
    w[row] = sum;
  }
  Number along(0.0);
  for (int64_t k = 0; k < size; ++k) along += conjugate_of(v[k]) * w[k];
  for (int64_t k = 0; k < size; ++k) w[k] -= along * 0.5 * v[k];
  for (int64_t row = 0; row < size; ++row) {
    for (int64_t column = 0; column <= row; ++column)
      a[row][column] -= (v[row] * conjugate_of(w[column])) + (w[row] * conjugate_of(v[column]));
  }
}

/// `a` has a square matrix, and then one more row as scratch memory. Writes the eigenvalues of each lane in ascending
/// order.
template <class Number>
void find_eigenvalues(Bundle<Number>& a, std::span<double> values) {
  const int64_t size = a.columns();
  const auto scales = normalize(a);
  for (int64_t row = size - 1; row > 0; --row) {
    // The last step needs only the square. It is kept above the diagonal.
    a[row - 1][row] = row > 1 ? make_reflector(a[row], row) : Number(a[1][0] * conjugate_of(a[1][0]));
    if (row > 1) reflect_both_sides(a, row, a[size]);
  }
  boost::container::small_vector<double, 64> squares(size);
  for (int i = 0; i < lane_count<Number>; ++i) {
    const std::span<double> diagonal = values.subspan(i * size, size);
    for (int64_t k = 0; k < size; ++k) diagonal[k] = std::real(lane(a[k][k], i));
    for (int64_t k = 0; k + 1 < size; ++k) squares[k] = std::real(lane(a[k][k + 1], i));
    Tridiagonal(diagonal, {squares.data(), squares.size()}).diagonalize();
    for (double& value : diagonal) value *= scales[i];
    std::ranges::sort(diagonal);
  }
}

Tensor eigenvalues_shape(const Tensor& a) {
  check_square(a);
  return Tensor::meta(real_type(a.dtype()), batch_sizes(a, {a.size(-1)}));
}

/// Reads the lower triangle.
Tensor eigenvalues_kernel(const Tensor& self) {
  const Elements<double> values(eigenvalues_shape(self).sizes());
  with_stored_type(self, [&]<class Stored>(Stored) {
    const Matrices<const Stored> a(self);
    for_each_bundle<Stored>(a.count(), a.rows + 1, a.columns, [&](auto& bundle, int64_t first) {
      bundle.load(a, first, Part::Lower);
      find_eigenvalues(bundle, values.subspan(first * a.rows));
      return true;
    });
  });
  return cast(values.tensor(), real_type(self.dtype()));
}

const Family family("symmetric_eigenvalues", [](Library& library) {
  library.opaque("relight::eigvalsh(Tensor self) -> Tensor", eigenvalues_shape, eigenvalues_kernel)
      .batched(BatchForm::Leading)
      .checks_values();
});

}  // namespace
}  // namespace relight::matrices
