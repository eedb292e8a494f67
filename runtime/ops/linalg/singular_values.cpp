#include <cfloat>

#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/linalg/reflector.h"

/// The singular value decomposition of square matrices, after Golub and Reinsch (1970). Reflectors make a matrix
/// bidiagonal, and rotations then make it diagonal.
namespace relight::matrices {
namespace {

/// The rotation that turns a pair of numbers into its `length` and zero.
struct Rotation {
  Rotation(double x, double y) : length(std::sqrt((x * x) + (y * y))) {
    constexpr double least_exact = 1e-140;
    if (length < least_exact) length = std::hypot(x, y);
    if (length == 0) return;
    cosine = x / length;
    sine = y / length;
  }

  template <class Number>
  void apply(Number& x, Number& y) const {
    const Number turned = (cosine * x) + (sine * y);
    y = (cosine * y) - (sine * x);
    x = turned;
  }
  template <class Number>
  void apply_to_rows(Bundle<Number>& matrix, int64_t first, int64_t second) const {
    Number* const __restrict x = matrix[first];
    Number* const __restrict y = matrix[second];
    for (int64_t k = 0; k < matrix.columns(); ++k) apply(x[k], y[k]);
  }

  double length;
  double cosine = 1;
  double sine = 0;
};

/// Decomposes matrices of one size, one after another. The rows of `left` and `right` are the singular vectors; without
/// `wants_vectors` they have no elements.
template <class Number>
class Decomposer {
 public:
  Decomposer(int64_t size, bool wants_vectors)
      : matrix(size, size),
        left(size, wants_vectors ? size : 0),
        right(size, wants_vectors ? size : 0),
        values(size),
        size_(size),
        above_(size),
        column_reflectors_(size, size),
        scratch_(3, size) {}

  /// Takes `matrix` apart, and leaves `values` in descending order.
  void decompose() {
    const int exponent = normalize();
    for (int64_t k = 0; k < size_; ++k) {
      clear_column(k);
      if (k + 1 < size_) clear_row(k);
    }
    if (left.columns() > 0) multiply_reflectors();
    diagonalize();
    sort();
    for (double& value : values) value = std::ldexp(value, exponent);
  }

  Bundle<Number> matrix, left, right;
  std::vector<double> values;  ///< Until the end, it is the diagonal.

 private:
  Number* column_taus() { return scratch_[0]; }
  Number* row_taus() { return scratch_[1]; }

  /// Divides the matrix by the power of two that brings it near 1, so that no square overflows. Returns the exponent.
  int normalize() {
    const std::span parts(reinterpret_cast<double*>(matrix[0]), size_ * size_ * sizeof(Number) / sizeof(double));
    check(std::ranges::all_of(parts, [](double part) { return std::isfinite(part); }),
          "the algorithm failed to converge because the input matrix contained non-finite values");
    double greatest = DBL_MIN;
    for (const double part : parts) greatest = std::max(greatest, std::abs(part));
    const int exponent = std::ilogb(greatest);
    const double factor = std::ldexp(1.0, -exponent);
    for (double& part : parts) part *= factor;
    return exponent;
  }

  void clear_column(int64_t k) {
    Number* const v = column_reflectors_[k];
    for (int64_t row = k; row < size_; ++row) v[row] = matrix[row][k];
    const Number tau = column_taus()[k] = make_reflector(v + k, size_ - k);
    values[k] = std::real(std::exchange(v[k], 1.0));
    const int64_t count = size_ - k - 1;
    Number* const along = scratch_[2];
    std::fill_n(along, count, 0.0);
    for (int64_t row = k; row < size_; ++row)
      subtract_multiple(along, -conjugate_of(v[row]), matrix[row] + k + 1, count);
    for (int64_t row = k; row < size_; ++row)
      subtract_multiple(matrix[row] + k + 1, conjugate_of(tau) * v[row], along, count);
  }

  /// The reflector stays in the row.
  void clear_row(int64_t k) {
    const int64_t count = size_ - k - 1;
    Number* const v = matrix[k] + k + 1;
    const Number tau = row_taus()[k] = make_reflector(v, count);
    above_[k] = std::real(v[0]);
    for (int64_t row = k + 1; row < size_; ++row) reflect(v, conjugate_of(tau), matrix[row] + k + 1, count);
  }

  void multiply_reflectors() {
    for (int64_t row = 0; row < size_; ++row) {
      for (int64_t k = 0; k < size_; ++k) left[row][k] = right[row][k] = k == row ? 1.0 : 0.0;
      for (int64_t k = row; k >= 0; --k) {
        reflect(column_reflectors_[k] + k, column_taus()[k], left[row] + k, size_ - k);
        if (k > 0) reflect(matrix[k - 1] + k, row_taus()[k - 1], right[row] + k, size_ - k);
      }
      std::transform(right[row], right[row] + size_, right[row], conjugate_of<Number>);
    }
  }

  void diagonalize() {
    constexpr int64_t most_sweeps_per_value = 75;
    for (int64_t bottom = size_ - 1, sweeps = 0; bottom > 0;) {
      int64_t top = bottom;
      while (top > 0 && above_[top - 1] != 0) --top;
      if (top == bottom) {
        --bottom;
      } else if (!split(top, bottom)) {
        check(++sweeps <= most_sweeps_per_value * size_, "the algorithm failed to converge");
        sweep(top, bottom);
      }
    }
  }

  /// Cuts the block from `top` to `bottom` in two if one of its elements is negligible. Returns whether it did.
  bool split(int64_t top, int64_t bottom) {
    double greatest = std::abs(values[bottom]);
    for (int64_t k = top; k < bottom; ++k) greatest = std::max({greatest, std::abs(values[k]), std::abs(above_[k])});
    const double negligible = std::max(DBL_EPSILON * greatest, DBL_MIN);
    for (int64_t k = bottom - 1; k >= top; --k) {
      if (std::abs(above_[k]) > negligible && std::abs(values[k]) > negligible) continue;
      if (std::abs(above_[k]) > negligible) rotate_row_away(k, bottom);
      above_[k] = 0;
      return true;
    }
    return false;
  }

  /// Empties a row whose element on the diagonal is negligible.
  void rotate_row_away(int64_t row, int64_t bottom) {
    values[row] = 0;
    double stray = above_[row];
    for (int64_t k = row + 1; k <= bottom; ++k) {
      const Rotation rotation(values[k], std::exchange(stray, 0));
      values[k] = rotation.length;
      if (k < bottom) rotation.apply(above_[k], stray);
      rotation.apply_to_rows(left, k, row);
    }
  }

  /// The lesser singular value of the 2 x 2 block that ends at `bottom`.
  double shift_for(int64_t bottom) const {
    const double first = std::abs(values[bottom - 1]);
    const double last = std::abs(values[bottom]);
    const double corner = above_[bottom - 1];
    return 2 * first / (Rotation(first + last, corner).length + Rotation(first - last, corner).length) * last;
  }

  /// One shifted QR step. Each rotation leaves a stray element outside the two diagonals, which the next one removes.
  void sweep(int64_t top, int64_t bottom) {
    const double shift = shift_for(bottom);
    double lead = (values[top] - shift) * (1 + (shift / values[top]));
    double stray = above_[top];
    for (int64_t k = top; k < bottom; ++k) {
      const Rotation of_columns(lead, std::exchange(stray, 0));
      if (k > top) above_[k - 1] = of_columns.length;
      of_columns.apply(values[k], above_[k]);
      of_columns.apply(stray, values[k + 1]);
      of_columns.apply_to_rows(right, k, k + 1);

      const Rotation of_rows(values[k], std::exchange(stray, 0));
      values[k] = of_rows.length;
      of_rows.apply(above_[k], values[k + 1]);
      if (k + 1 < bottom) of_rows.apply(stray, above_[k + 1]);
      of_rows.apply_to_rows(left, k, k + 1);
      lead = above_[k];
    }
  }

  /// It also moves the signs of the values into their right vectors.
  void sort() {
    const int64_t count = left.columns();
    for (int64_t k = 0; k < size_; ++k) {
      if (values[k] < 0) std::transform(right[k], right[k] + count, right[k], std::negate());
      values[k] = std::abs(values[k]);
    }
    for (int64_t k = 0; k < size_; ++k) {
      const int64_t best = std::max_element(values.begin() + k, values.end()) - values.begin();
      if (best == k) continue;
      std::swap(values[k], values[best]);
      for (Bundle<Number>* const side : {&left, &right})
        std::swap_ranges((*side)[k], (*side)[k] + count, (*side)[best]);
    }
  }

  int64_t size_;
  std::vector<double> above_;  ///< The elements just above the diagonal.
  Bundle<Number> column_reflectors_;
  Bundle<Number> scratch_;
};

/// Without `wants_vectors`, the matrices of vectors have no columns.
Triple svd_shape(const Tensor& a, bool wants_vectors) {
  check_square(a);
  const Dims vectors = batch_sizes(a, {a.size(-1), wants_vectors ? a.size(-1) : Size(0)});
  return {Tensor::meta(a.dtype(), vectors), Tensor::meta(real_type(a.dtype()), batch_sizes(a, {a.size(-1)})),
          Tensor::meta(a.dtype(), vectors)};
}

Triple svd_kernel(const Tensor& self, bool wants_vectors) {
  const Triple shapes = svd_shape(self, wants_vectors);
  const Elements<double> values(std::get<1>(shapes).sizes());
  return with_stored_type(self, [&]<class Stored>(Stored) {
    const Matrices<const Stored> a(self);
    const Matrices<Stored> u(std::get<0>(shapes).sizes());
    const Matrices<Stored> v(std::get<2>(shapes).sizes());
    constexpr int64_t factorings_per_decomposition = 4;
    share_work(a.count(), factorings_per_decomposition * factoring_cycles(a.rows, a.rows),
               [&](int64_t begin, int64_t end) {
                 Decomposer<std::common_type_t<Stored, double>> decomposer(a.rows, wants_vectors);
                 for (int64_t i = begin; i < end; ++i) {
                   decomposer.matrix.load(a, i);
                   decomposer.decompose();
                   std::ranges::copy(decomposer.values, values.begin() + (i * a.rows));
                   decomposer.left.store_transposed(u, i);
                   decomposer.right.store_transposed(v, i);
                 }
               });
    return Triple(cast(u.tensor(), self.dtype()), cast(values.tensor(), real_type(self.dtype())),
                  cast(v.tensor(), self.dtype()));
  });
}

const Family family("singular_values", [](Library& library) {
  library
      .opaque("relight::square_svd(Tensor self, bool wants_vectors) -> (Tensor, Tensor, Tensor)", svd_shape, svd_kernel)
      .batched(BatchForm::Leading)
      .checks_values();
});

}  // namespace
}  // namespace relight::matrices
