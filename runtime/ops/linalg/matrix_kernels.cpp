#include <Eigen/Eigenvalues>
#include <Eigen/SVD>
#include <numeric>

#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/linalg/matrix_batch.h"
#include "runtime/ops/linalg/matrix_derivatives.h"

/// The primitives of linear algebra, but for those in elimination.cpp. They compute in double precision, and store
/// factors as LAPACK does, since models can pass those from one operator to another.
namespace relight::matrices {
namespace {

// Shape rules.

Tensor like(const Tensor& a) { return Tensor::meta(a.dtype(), a.sizes()); }
Tensor per_diagonal(const Tensor& a, DType dtype) { return Tensor::meta(dtype, batch_sizes(a, {diagonal_length(a)})); }

Pair geqrf_shape(const Tensor& a) {
  check_matrices(a);
  return {like(a), per_diagonal(a, a.dtype())};
}

Pair eigh_shape(const Tensor& a) {
  check_square(a);
  return {per_diagonal(a, real_type(a.dtype())), like(a)};
}

Triple svd_shape(const Tensor& a) {
  check_square(a);
  return {like(a), per_diagonal(a, real_type(a.dtype())), like(a)};
}

Tensor reflected_shape(const Tensor& a, const Tensor& b, const Tensor& tau) {
  check(tau.sizes() == batch_sizes(a, {tau.size(-1)}) && tau.size(-1) <= diagonal_length(a),
        "the factors {} do not fit the reflectors {}", tau, a);
  return applied_shape(a, b);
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

/// Multiplies `b`, from row `k` down, by the reflector whose vector lies below `a(k, k)`.
template <class T>
void reflect(Eigen::Map<Matrix<T>> a, int64_t k, T tau, Eigen::Ref<Matrix<T>> b) {
  Eigen::RowVectorX<T> projection = b.row(k);
  for (int64_t row = k + 1; row < a.rows(); ++row) projection += Eigen::numext::conj(a(row, k)) * b.row(row);
  b.row(k) -= tau * projection;
  for (int64_t row = k + 1; row < a.rows(); ++row) b.row(row) -= (tau * a(row, k)) * projection;
}

Pair geqrf_kernel(const Tensor& self) {
  const Dims tau_sizes = geqrf_shape(self).second.sizes();
  return with_field(self, [&]<class T>(T) {
    const Batch<T> batch(self);
    const Elements<T> taus(tau_sizes);
    batch.for_each([&](int64_t i) {
      auto a = batch[i];
      for (int64_t k = 0; k < tau_sizes.back(); ++k) {
        T tau;
        double length = 0;
        a.col(k).tail(a.rows() - k).makeHouseholderInPlace(tau, length);
        a(k, k) = length;
        reflect<T>(a, k, tau, a.rightCols(a.cols() - k - 1));
        taus[(i * tau_sizes.back()) + k] = Eigen::numext::conj(tau);
      }
    });
    return Pair(batch.tensor(), cast(taus.tensor(), self.dtype()));
  });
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

/// Without `wants_vectors`, only the values mean anything.
Triple svd_kernel(const Tensor& self, bool wants_vectors) {
  const Elements<double> values(std::get<1>(svd_shape(self)).sizes());
  return with_field(self, [&]<class T>(T) {
    const Batch<T> u(self);
    const Batch<T> v(self);
    u.for_each([&](int64_t i) {
      check(u[i].allFinite(), "the algorithm failed to converge because the input matrix contained non-finite values");
      const Eigen::JacobiSVD<Eigen::MatrixX<T>, Eigen::NoQRPreconditioner> solver(
          u[i], wants_vectors ? Eigen::ComputeFullU | Eigen::ComputeFullV : 0);
      std::ranges::copy(solver.singularValues(), values.begin() + (i * self.size(-1)));
      if (!wants_vectors) return;
      u[i] = solver.matrixU();
      v[i] = solver.matrixV();
    });
    return Triple(u.tensor(), cast(values.tensor(), real_type(self.dtype())), v.tensor());
  });
}

// Applying factors.

/// `q * other`, for the `q` that `geqrf` describes.
Tensor reflect_kernel(const Tensor& reflectors, const Tensor& other, const Tensor& tau) {
  reflected_shape(reflectors, other, tau);
  return with_field(reflectors, [&]<class T>(T) {
    const Batch<T> a(reflectors);
    const Batch<T> b(other);
    const Elements<const T> taus(tau);
    const int64_t steps = tau.size(-1);
    b.for_each([&](int64_t i) {
      for (int64_t k = steps - 1; k >= 0; --k) reflect<T>(a[i], k, taus[(i * steps) + k], b[i]);
    });
    return b.tensor();
  });
}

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
  library.opaque("aten::geqrf(Tensor self) -> (Tensor a, Tensor tau)", geqrf_shape, geqrf_kernel)
      .batched(BatchForm::Leading)
      .laid_out([](const Dims& sizes, Args args) {
        Dims order = identity_order(std::ssize(sizes));
        if (std::ssize(sizes) == args[0].to_tensor().dim()) std::swap(order.back(), order.end()[-2]);
        return Geometry::dense(sizes, order);
      });
  library.opaque("relight::eigh(Tensor self) -> (Tensor, Tensor)", eigh_shape, eigh_kernel)
      .batched(BatchForm::Leading)
      .checks_values()
      .derivative(eigh_derivative);
  library
      .opaque("relight::square_svd(Tensor self, bool wants_vectors) -> (Tensor, Tensor, Tensor)", svd_shape, svd_kernel)
      .batched(BatchForm::Leading)
      .checks_values();
  library
      .opaque("relight::reflect(Tensor reflectors, Tensor other, Tensor tau) -> Tensor", reflected_shape,
              reflect_kernel)
      .batched(BatchForm::Leading);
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
