#include "runtime/ops/linalg/matrix_derivatives.h"

#include "runtime/ops/linalg/matrices.h"

namespace relight::matrices {
namespace {

Tensor lower(const Tensor& a, int64_t diagonal = 0) { return call<"aten::tril">(a, diagonal); }
Tensor upper(const Tensor& a, int64_t diagonal = 0) { return call<"aten::triu">(a, diagonal); }
Tensor transposed(const Tensor& a) { return transpose(a, -2, -1); }

}  // namespace

Tensor lu_derivative(const Backward& backward) {
  const auto [lu, pivots, status] = unbox<Triple>(backward.results());
  const int64_t size = lu.size(-1);
  if (lu.size(-2) != size) fail(ErrorKind::Unsupported, "the derivative of LU is implemented for square matrices only");
  const Tensor l = lower(lu, -1) + identities(lu, size, size);
  const Tensor middle = lower(matmul(adjoint(l), lower(backward.gradient, -1)), -1) +
                        upper(matmul(upper(backward.gradient), adjoint(upper(lu))));
  const Tensor left = solve_triangular(adjoint(lu), middle, true, true);
  const Tensor rows = adjoint(solve_triangular(lu, adjoint(left), true, false));
  const Tensor places = call<"aten::argsort">(call<"relight::row_order">(pivots, size));
  return call<"aten::take_along_dim">(rows, unsqueeze(places, -1), -2);
}

Tensor triangular_derivative(const Backward& backward) {
  const bool is_upper = backward[2].to_bool();
  const bool is_unit = backward[3].to_bool();
  Tensor of_sides = solve_triangular(adjoint(backward.tensor(0)), transposed(backward.gradient), !is_upper, is_unit);
  if (backward.operand == 1) return of_sides;
  const Tensor whole = matmul(of_sides, conjugate(backward.results().to_tensor())) * -1;
  return is_upper ? upper(whole, is_unit ? 1 : 0) : lower(whole, is_unit ? -1 : 0);
}

Tensor cholesky_derivative(const Backward& backward) {
  const Tensor factor = conjugate(upper(unbox<Pair>(backward.results()).first));
  const Tensor half = lower(matmul(factor, lower(transposed(backward.gradient)))) * 0.5;
  const Tensor left = solve_triangular(factor, half + adjoint(lower(half, -1)), true, false);
  return solve_triangular(factor, adjoint(left), true, false);
}

Tensor eigh_derivative(const Backward& backward) {
  const auto [values, vectors] = unbox<Pair>(backward.results());
  if (backward.result == 0) return matmul(vectors * unsqueeze(backward.gradient, -2), adjoint(vectors));
  const Tensor turned = matmul(adjoint(vectors), backward.gradient);
  const Tensor gaps =
      unsqueeze(values, -2) - unsqueeze(values, -1) + identities(vectors, values.size(-1), values.size(-1));
  return matmul(matmul(vectors, (turned - adjoint(turned)) / (gaps * 2)), adjoint(vectors));
}

}  // namespace relight::matrices
