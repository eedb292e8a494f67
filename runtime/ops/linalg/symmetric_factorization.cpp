#include <Eigen/LU>

#include "ir/budget.h"
#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/linalg/matrix_batch.h"

/// `L D L^T` with the pivoting of Bunch and Kaufman (1977). The factors are stored as LAPACK does: the blocks of `D`,
/// of one or two rows, lie on the diagonal, and the pivots of a block of two are negative.
namespace relight::matrices {
namespace {

Triple ldl_shape(const Tensor& a) {
  check_square(a);
  return {Tensor::meta(a.dtype(), a.sizes()), Tensor::meta(DType::Int, batch_sizes(a, {a.size(-1)})),
          Tensor::meta(DType::Int, batch_sizes(a))};
}

/// The next block of `D`, within the part of the matrix that is left.
struct Pivot {
  int64_t size;
  int64_t row;  ///< The one that is exchanged with the block's last.
};

template <class T>
Pivot choose_pivot(const Matrix<T>& rest) {
  const double share = (1 + std::sqrt(17.0)) / 8;  // It bounds the growth of the elements best.
  const auto magnitude = [&](int64_t row, int64_t column) {
    return std::abs(std::real(rest(row, column))) + std::abs(std::imag(rest(row, column)));
  };
  // The row of the largest element of a column, off the diagonal.
  const auto largest_in = [&](int64_t column) {
    int64_t best = column == 0 ? 1 : 0;
    for (int64_t row = best; row < rest.rows(); ++row) {
      if (row != column && magnitude(row, column) > magnitude(best, column)) best = row;
    }
    return best;
  };
  if (rest.rows() == 1) return {1, 0};
  const int64_t rival = largest_in(0);
  const double in_column = magnitude(rival, 0);
  if (!(magnitude(0, 0) < share * in_column)) return {1, 0};
  const double in_rival = magnitude(largest_in(rival), rival);
  if (magnitude(0, 0) >= share * in_column * (in_column / in_rival)) return {1, 0};
  return {magnitude(rival, rival) >= share * in_rival ? 1 : 2, rival};
}

/// Reads and replaces the lower triangle. Returns zero, or the number of the first block that is zero, counted from 1.
template <class T>
int64_t factor_ldl(Eigen::Map<Matrix<T>> a, std::span<int64_t> pivots, bool hermitian) {
  const auto mirrored = [&](const Matrix<T>& part) {
    return hermitian ? Matrix<T>(part.adjoint()) : Matrix<T>(part.transpose());
  };
  Matrix<T> rest = a.template triangularView<Eigen::StrictlyLower>();
  rest += mirrored(rest);
  for (int64_t k = 0; k < a.rows(); ++k) rest(k, k) = hermitian ? T(std::real(a(k, k))) : a(k, k);

  int64_t status = 0;
  for (int64_t k = 0; k < a.rows(); k = a.rows() - rest.rows()) {
    checkpoint();
    const auto [size, row] = choose_pivot<T>(rest);
    std::ranges::fill(pivots.subspan(k, size), (size == 1 ? 1 : -1) * (k + row + 1));
    rest.row(size - 1).swap(rest.row(row));
    rest.col(size - 1).swap(rest.col(row));

    const int64_t left = rest.rows() - size;
    const Matrix<T> below = rest.bottomLeftCorner(left, size);
    Matrix<T> multipliers = below;
    if (size == 2) {
      multipliers = below.lazyProduct(Eigen::Matrix2<T>(rest.topLeftCorner(2, 2)).inverse());
    } else if (std::abs(rest(0, 0)) > 0) {
      multipliers /= rest(0, 0);
    } else if (status == 0) {
      status = k + 1;
    }
    a.block(k, k, size, size) = rest.topLeftCorner(size, size);
    a.block(k + size, k, left, size) = multipliers;
    rest = Matrix<T>(rest.bottomRightCorner(left, left) - multipliers.lazyProduct(mirrored(below)));
  }
  return status;
}

Triple ldl_kernel(const Tensor& self, bool hermitian, bool must_succeed) {
  const Elements<int64_t> pivots(std::get<1>(ldl_shape(self)).sizes());
  const Elements<int64_t> statuses(batch_sizes(self));
  const Tensor factors = with_field(self, [&]<class T>(T) {
    const Batch<T> a(self);
    a.for_each([&](int64_t i) {
      statuses[i] = factor_ldl<T>(a[i], pivots.subspan(i * self.size(-1)), hermitian);
      check(statuses[i] == 0 || !must_succeed, "the matrix is singular: diagonal element {} of D is zero", statuses[i]);
    });
    return a.tensor();
  });
  return {factors, cast(pivots.tensor(), DType::Int), cast(statuses.tensor(), DType::Int)};
}

Triple ldl_factor(const Tensor& a, bool hermitian, bool check_errors) {
  const auto [factors, pivots, status] = call<"relight::ldl", Triple>(a, hermitian, check_errors);
  return {in_columns(call<"aten::tril">(factors)), pivots, status};
}

const Family family("symmetric_factorization", [](Library& library) {
  library
      .opaque("relight::ldl(Tensor self, bool hermitian, bool must_succeed) -> (Tensor, Tensor, Tensor)", ldl_shape,
              ldl_kernel)
      .batched(BatchForm::Leading)
      .checks_values();
  library.composite(
      "aten::linalg_ldl_factor_ex(Tensor self, *, bool hermitian=False, bool check_errors=False) -> (Tensor LD, Tensor "
      "pivots, Tensor info)",
      ldl_factor);
  library.composite("aten::linalg_ldl_factor(Tensor self, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)",
                    [](const Tensor& a, bool hermitian) {
                      const auto [factors, pivots, status] = ldl_factor(a, hermitian, true);
                      return Pair(factors, pivots);
                    });
});

}  // namespace
}  // namespace relight::matrices
