#include <Eigen/Eigenvalues>

#include "ir/budget.h"
#include "runtime/ops/linalg/matrices.h"
#include "runtime/ops/linalg/matrix_batch.h"

/// The eigenvalues and eigenvectors of matrices that need not be symmetric. Like PyTorch, it promises no order.
namespace relight::matrices {
namespace {

Pair eig_shape(const Tensor& a) {
  check_square(a);
  const DType dtype = promote_types(a.dtype(), DType::ComplexFloat);
  return {Tensor::meta(dtype, batch_sizes(a, {a.size(-1)})), Tensor::meta(dtype, a.sizes())};
}

/// Scales each column by a power of two, and its row by the reciprocal, until the two are about as long (Parlett and
/// Reinsch, 1969). That keeps the eigenvalues, and their errors shrink with the matrix's norm. Returns the scales.
template <class T>
Eigen::VectorXd balance(Eigen::MatrixX<T>& a) {
  Eigen::VectorXd scales = Eigen::VectorXd::Ones(a.rows());
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    checkpoint();
    for (int64_t i = 0; i < a.rows(); ++i) {
      const double column = a.col(i).norm();
      const double row = a.row(i).norm();
      if (!std::isnormal(column) || !std::isnormal(row)) continue;
      const double factor = std::ldexp(1.0, (std::ilogb(row) - std::ilogb(column)) / 2);
      if ((column * factor) + (row / factor) >= 0.95 * (column + row)) continue;
      a.col(i) *= factor;
      a.row(i) /= factor;
      scales[i] *= factor;
      has_changed = true;
    }
  }
  return scales;
}

/// Gives `vector` a length of 1. Unless it is real, its largest element becomes real and positive, as in LAPACK.
void normalize(Eigen::Ref<Eigen::VectorXcd> vector) {
  vector.normalize();
  if (vector.imag().isZero(0)) return;
  const auto largest = std::ranges::max_element(vector, {}, [](Complex z) { return std::norm(z); });
  vector *= std::conj(*largest) / std::abs(*largest);
  *largest = largest->real();
}

/// Without `wants_vectors`, only the values mean anything.
Pair eig_kernel(const Tensor& self, bool wants_vectors) {
  const auto [values_shape, vectors_shape] = eig_shape(self);
  const Elements<Complex> values(values_shape.sizes());
  const Batch<Complex> vectors(self);
  with_field(self, [&]<class T>(T) {
    // The solver for real matrices keeps real eigenvalues exactly real, and the others in exact pairs.
    using Solver = std::conditional_t<std::is_same_v<T, double>, Eigen::EigenSolver<Eigen::MatrixXd>,
                                      Eigen::ComplexEigenSolver<Eigen::MatrixXcd>>;
    const Batch<T> batch(self);
    for (int64_t i = 0; i < batch.count(); ++i) {
      Eigen::MatrixX<T> a = batch[i];
      check(a.allFinite(), "the input must not hold infinities or NaN");
      const Eigen::VectorXd scales = balance(a);
      const Solver solver(a, wants_vectors);
      check(solver.info() == Eigen::Success, "the algorithm failed to converge");
      std::ranges::copy(solver.eigenvalues(), values.begin() + (i * a.rows()));
      if (!wants_vectors) continue;
      Eigen::MatrixXcd columns = scales.asDiagonal() * solver.eigenvectors();
      for (int64_t k = 0; k < columns.cols(); ++k) normalize(columns.col(k));
      vectors[i] = columns;
    }
  });
  return {cast(values.tensor(), values_shape.dtype()), vectors.tensor(vectors_shape.dtype())};
}

const Family family("eigenvalues", [](Library& library) {
  library.opaque("relight::eig(Tensor self, bool wants_vectors) -> (Tensor, Tensor)", eig_shape, eig_kernel)
      .batched(BatchForm::Leading)
      .checks_values();
  library.composite("aten::linalg_eig(Tensor self) -> (Tensor eigenvalues, Tensor eigenvectors)", [](const Tensor& a) {
    const auto [values, vectors] = call<"relight::eig", Pair>(a, true);
    return Pair(values, in_columns(vectors));
  });
  library
      .composite("aten::linalg_eigvals(Tensor self) -> Tensor",
                 [](const Tensor& a) { return call<"relight::eig", Pair>(a, false).first; })
      .also("aten::_linalg_eigvals");
});

}  // namespace
}  // namespace relight::matrices
