#include <Eigen/Eigenvalues>
#include <numeric>

#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/linalg/matrix_batch.h"
#include "runtime/ops/linalg/matrix_derivatives.h"

/// The primitives of linear algebra that work on Eigen's matrices. They compute in double precision, and store
/// factors as LAPACK does, since models can pass those from one operator to another.
namespace relight::matrices {
namespace {

// Shape rules.

Pair eigh_shape(const Tensor& a) {
  check_square(a);
  return {Tensor::meta(real_type(a.dtype()), batch_sizes(a, {a.size(-1)})), Tensor::meta(a.dtype(), a.sizes())};
}

Tensor ldl_solution_shape(const Tensor& a, const Tensor& b, const Tensor& pivots) {
  check(pivots.sizes() == batch_sizes(a, {a.size(-1)}), "the pivots {} do not fit the factors {}", pivots, a);
  return solution_shape(a, b);
}

Tensor row_order_shape(const Tensor& pivots, int64_t rows) {
  check(pivots.size(-1) <= rows, "there are more pivots in {} than the {} rows", pivots, rows);
  Dims sizes = pivots.sizes();
  sizes.back() = rows;
  return Tensor::meta(DType::Long, sizes);
}

// Factorizations.

/// The row that a pivot names.
int64_t pivot_row(int64_t pivot, int64_t rows) {
  check(pivot >= 1 && pivot <= rows, "pivots must be between 1 and {}, but one is {}", rows, pivot);
  return pivot - 1;
}

/// Reads the lower triangle.
Pair eigh_kernel(const Tensor& self) {
  const Elements<double> values(eigh_shape(self).first.sizes());
  const Tensor vectors = with_field(self, [&]<class T>(T) {
    const Batch<T> a(self);
    a.for_each_range([&](int64_t begin, int64_t end) {
      Eigen::SelfAdjointEigenSolver<Eigen::MatrixX<T>> solver;
      for (int64_t i = begin; i < end; ++i) {
        check(solver.compute(a[i]).info() == Eigen::Success, "the algorithm failed to converge");
        std::ranges::copy(solver.eigenvalues(), values.begin() + (i * self.size(-1)));
        a[i] = solver.eigenvectors();
      }
    });
    return a.tensor();
  });
  return {cast(values.tensor(), real_type(self.dtype())), vectors};
}

// Applying factors.

/// `a` holds a unit lower triangle and blocks on the diagonal. A block has two rows where the pivots are negative.
template <class T>
void solve_ldl(Eigen::Map<Matrix<T>> a, Eigen::Map<Matrix<T>> x, std::span<const int64_t> pivots, bool hermitian) {
  const auto mirrored = [&](T value) { return hermitian ? Eigen::numext::conj(value) : value; };
  const auto exchange = [&](int64_t row) { x.row(row).swap(x.row(pivot_row(std::abs(pivots[row]), a.rows()))); };
  std::vector<std::pair<int64_t, int64_t>> blocks;  // The first and last rows of each.
  for (int64_t k = 0; k < a.rows(); k = blocks.back().second + 1) {
    const int64_t last = blocks.emplace_back(k, pivots[k] < 0 ? k + 1 : k).second;
    check(last < a.rows(), "negative pivots must come in pairs");
    exchange(last);
    for (int64_t column = k; column <= last; ++column) {
      for (int64_t row = last + 1; row < a.rows(); ++row) x.row(row) -= a(row, column) * x.row(column);
    }
    if (last == k) {
      x.row(k) /= a(k, k);
      continue;
    }
    const T determinant = (a(k, k) * a(last, last)) - (a(last, k) * mirrored(a(last, k)));
    const Eigen::RowVectorX<T> first = x.row(k);
    x.row(k) = ((a(last, last) * first) - (mirrored(a(last, k)) * x.row(last))) / determinant;
    x.row(last) = ((a(k, k) * x.row(last)) - (a(last, k) * first)) / determinant;
  }
  for (; !blocks.empty(); blocks.pop_back()) {
    const auto [k, last] = blocks.back();
    for (int64_t column = k; column <= last; ++column) {
      for (int64_t row = last + 1; row < a.rows(); ++row) x.row(column) -= mirrored(a(row, column)) * x.row(row);
    }
    exchange(last);
  }
}

Tensor ldl_kernel(const Tensor& factors, const Tensor& right_sides, const Tensor& pivots, bool hermitian) {
  ldl_solution_shape(factors, right_sides, pivots);
  const Elements<const int64_t> all_pivots(cast(pivots, DType::Int));
  const int64_t size = factors.size(-1);
  return with_field(factors, [&]<class T>(T) {
    const Batch<T> a(factors);
    const Batch<T> x(right_sides);
    x.for_each([&](int64_t i) { solve_ldl<T>(a[i], x[i], all_pivots.subspan(i * size, size), hermitian); });
    return x.tensor();
  });
}

/// Which row of the input each row of an LU factorization stands for.
Tensor row_order_kernel(const Tensor& pivots, int64_t rows) {
  const Elements<int64_t> orders(row_order_shape(pivots, rows).sizes());
  const Elements<const int64_t> exchanges(pivots);
  auto pivot = exchanges.begin();
  for (auto order = orders.begin(); order != orders.end(); order += rows) {
    std::iota(order, order + rows, 0);
    for (int64_t k = 0; k < pivots.size(-1); ++k) std::swap(order[k], order[pivot_row(*pivot++, rows)]);
  }
  return orders.tensor();
}

const Family family("matrix_kernels", [](Library& library) {
  library.opaque("relight::eigh(Tensor self) -> (Tensor, Tensor)", eigh_shape, eigh_kernel)
      .batched(BatchForm::Leading)
      .checks_values()
      .derivative(eigh_derivative);
  library
      .opaque("relight::solve_ldl(Tensor factors, Tensor b, Tensor pivots, bool hermitian) -> Tensor",
              ldl_solution_shape, ldl_kernel)
      .batched(BatchForm::Leading)
      .checks_values();
  library.opaque("relight::row_order(Tensor pivots, int rows) -> Tensor", row_order_shape, row_order_kernel)
      .batched(BatchForm::Leading)
      .checks_values();
});

}  // namespace
}  // namespace relight::matrices
