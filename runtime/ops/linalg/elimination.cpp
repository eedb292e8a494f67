#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/linalg/matrix_bundle.h"
#include "runtime/ops/linalg/matrix_derivatives.h"

/// The primitives that eliminate unknowns: LU, Cholesky, and the solution of square systems. They compute in double
/// precision, and store factors as LAPACK does, since models can pass those from one operator to another. A status is
/// zero, or the number of the first step that failed, counted from 1.
namespace relight::matrices {
namespace {

// Shape rules.

Tensor per_matrix(const Tensor& a) { return Tensor::meta(DType::Int, batch_sizes(a)); }
Dims transposed_sizes(const Tensor& a) { return batch_sizes(a, {a.size(-1), a.size(-2)}); }

Triple lu_shape(const Tensor& a) {
  check_matrices(a);
  return {Tensor::meta(a.dtype(), a.sizes()), Tensor::meta(DType::Int, batch_sizes(a, {diagonal_length(a)})),
          per_matrix(a)};
}

Pair cholesky_shape(const Tensor& a) {
  check_square(a);
  return {Tensor::meta(a.dtype(), a.sizes()), per_matrix(a)};
}

Pair solve_shape(const Tensor& a, const Tensor& b) {
  return {Tensor::meta(a.dtype(), transposed_sizes(solution_shape(a, b))), per_matrix(a)};
}

// Algorithms. Eigen's own LU and Cholesky give neither a status nor the exchanges of rows.

double magnitude(double x) { return std::abs(x); }
double magnitude(Complex x) { return std::abs(x.real()) + std::abs(x.imag()); }

/// Exchanges row `k` of one lane with the row below it whose element `k` is greatest. Returns that row.
template <class Number>
int64_t raise_pivot(Bundle<Number>& a, int64_t k, int i) {
  int64_t best = k;
  double greatest = magnitude(lane(a[k][k], i));
  for (int64_t row = k + 1; row < a.rows(); ++row) {
    const double size = magnitude(lane(a[row][k], i));
    best = size > greatest ? row : best;
    greatest = size > greatest ? size : greatest;
  }
  for (int64_t column = 0; column < a.columns() && best != k; ++column)
    std::swap(lane(a[k][column], i), lane(a[best][column], i));
  return best;
}

/// Eliminates the first `steps` columns. Unless `pivots` is null, it gets `steps` of them for each lane.
template <class Number>
int64_t factor_lu(Bundle<Number>& a, int64_t steps, int64_t* pivots) {
  int64_t status = 0;
  for (int64_t k = 0; k < steps; ++k) {
    for (int i = 0; i < lane_count<Number>; ++i) {
      const int64_t row = raise_pivot(a, k, i);
      if (pivots) pivots[(i * steps) + k] = row + 1;
    }
    if (in_any_lane(a[k][k], [](auto pivot) { return pivot == 0.0; })) {
      if (status == 0) status = k + 1;
      continue;
    }
    for (int64_t row = k + 1; row < a.rows(); ++row)
      subtract_multiple(a[row] + k + 1, a[row][k] /= a[k][k], a[k] + k + 1, a.columns() - k - 1);
  }
  return status;
}

/// `a` has a triangle in its first columns and right sides in the others. It replaces those by the solutions.
template <class Number>
void substitute(Bundle<Number>& a, bool upper, bool unit) {
  const int64_t size = a.rows();
  for (int64_t step = 0; step < size; ++step) {
    const int64_t row = upper ? size - 1 - step : step;
    for (int64_t known = upper ? row + 1 : 0, end = known + step; known < end; ++known)
      subtract_multiple(a[row] + size, a[row][known], a[known] + size, a.columns() - size);
    for (int64_t column = size; column < a.columns() && !unit; ++column) a[row][column] /= a[row][row];
  }
}

/// Reads and replaces the lower triangle.
template <class Number>
int64_t factor_cholesky(Bundle<Number>& a) {
  const auto remainder = [&](int64_t row, int64_t k) -> Number { return a[row][k] - dot(a[row], a[k], k); };
  using std::real;
  using std::sqrt;
  for (int64_t k = 0; k < a.rows(); ++k) {
    const Number diagonal = remainder(k, k);
    a[k][k] = real(diagonal);
    if (in_any_lane(diagonal, [](auto square) { return !(real(square) > 0); })) return k + 1;
    a[k][k] = sqrt(real(diagonal));
    for (int64_t row = k + 1; row < a.rows(); ++row) a[row][k] = remainder(row, k) / real(a[k][k]);
  }
  return 0;
}

// Kernels.

void check_regular(std::span<const int64_t> statuses) {
  for (const int64_t status : statuses)
    check(status == 0, "the input matrix is singular: diagonal element {} of U is zero", status);
}

Triple lu_kernel(const Tensor& self, bool must_succeed) {
  const Elements<int64_t> pivots(std::get<1>(lu_shape(self)).sizes());
  const Elements<int64_t> statuses(batch_sizes(self));
  const int64_t steps = diagonal_length(self);
  const Tensor factors = with_stored_type(self, [&]<class Stored>(Stored) {
    const Matrices<const Stored> a(self);
    const Matrices<Stored> lu(self.sizes());
    for_each_bundle<Stored>(a.count(), a.rows, a.columns, [&](auto& bundle, int64_t first) {
      bundle.load(a, first);
      statuses[first] = factor_lu(bundle, steps, &pivots[first * steps]);
      bundle.store(lu, first);
      return statuses[first] == 0;
    });
    return lu.tensor();
  });
  if (must_succeed) check_regular(statuses);
  return {cast(factors, self.dtype()), cast(pivots.tensor(), DType::Int), cast(statuses.tensor(), DType::Int)};
}

/// Reads the lower triangle, and gives the transpose of the lower factor.
Pair cholesky_kernel(const Tensor& self, bool must_succeed) {
  const Elements<int64_t> statuses(cholesky_shape(self).second.sizes());
  const Tensor factors = with_stored_type(self, [&]<class Stored>(Stored) {
    const Matrices<const Stored> a(self);
    const Matrices<Stored> transposes(self.sizes());
    for_each_bundle<Stored>(a.count(), a.rows, a.columns, [&](auto& bundle, int64_t first) {
      bundle.load(a, first, Part::Lower);
      statuses[first] = factor_cholesky(bundle);
      bundle.store_transposed(transposes, first);
      return statuses[first] == 0;
    });
    return transposes.tensor();
  });
  for (const int64_t status : statuses) {
    check(status == 0 || !must_succeed, "the matrix is not positive-definite, as its first {} rows show", status);
  }
  return {cast(factors, self.dtype()), cast(statuses.tensor(), DType::Int)};
}

/// The transposes of what `solve(bundle, first)` leaves of the right sides, if the bundle has those beside the
/// matrices. It returns what the work of `for_each_bundle` does.
template <class Solve>
Tensor solve_each(const Tensor& matrices, Part part, const Tensor& right_sides, const Solve& solve) {
  const Dims sizes = solve_shape(matrices, right_sides).first.sizes();
  return with_stored_type(matrices, [&]<class Stored>(Stored) {
    const Matrices<const Stored> a(matrices);
    const Matrices<const Stored> b(right_sides);
    const Matrices<Stored> transposes(sizes);
    for_each_bundle<Stored>(a.count(), a.rows, a.columns + b.columns, [&](auto& bundle, int64_t first) {
      bundle.load(a, first, part);
      bundle.load(b, first, Part::Whole, a.columns);
      const bool is_done = solve(bundle, first);
      bundle.store_transposed(transposes, first, a.columns);
      return is_done;
    });
    return cast(transposes.tensor(), matrices.dtype());
  });
}

/// Gives the transposes of the solutions, which are those solutions in columns.
Tensor triangular_kernel(const Tensor& triangles, const Tensor& right_sides, bool upper, bool unit) {
  return solve_each(triangles, upper ? Part::Upper : Part::Lower, right_sides, [&](auto& bundle, int64_t /*first*/) {
    substitute(bundle, upper, unit);
    return true;
  });
}

/// The same for any square matrices. It does what `relight::lu` and two triangular solves would, in one pass.
Pair solve_kernel(const Tensor& a, const Tensor& b, bool must_succeed) {
  const Elements<int64_t> statuses(batch_sizes(a));
  const Tensor transposes = solve_each(a, Part::Whole, b, [&](auto& bundle, int64_t first) {
    statuses[first] = factor_lu(bundle, bundle.rows(), nullptr);
    substitute(bundle, true, false);
    return statuses[first] == 0;
  });
  if (must_succeed) check_regular(statuses);
  return {transposes, cast(statuses.tensor(), DType::Int)};
}

const Family family("elimination", [](Library& library) {
  library.opaque("relight::lu(Tensor self, bool must_succeed) -> (Tensor, Tensor, Tensor)", lu_shape, lu_kernel)
      .batched(BatchForm::Leading)
      .checks_values()
      .derivative(lu_derivative);
  library
      .opaque("relight::cholesky(Tensor self, bool must_succeed) -> (Tensor, Tensor)", cholesky_shape, cholesky_kernel)
      .batched(BatchForm::Leading)
      .checks_values()
      .derivative(cholesky_derivative);
  library
      .opaque(
          "relight::solve_triangular(Tensor a, Tensor b, bool upper, bool unit) -> Tensor",
          [](const Tensor& a, const Tensor& b) { return solve_shape(a, b).first; }, triangular_kernel)
      .batched(BatchForm::Leading)
      .derivative(triangular_derivative);
  library.opaque("relight::solve(Tensor a, Tensor b, bool must_succeed) -> (Tensor, Tensor)", solve_shape, solve_kernel)
      .batched(BatchForm::Leading)
      .checks_values();
});

}  // namespace
}  // namespace relight::matrices
