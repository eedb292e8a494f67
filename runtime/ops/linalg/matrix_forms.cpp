#include "runtime/ops/linalg/matrices.h"

/// Linear algebra under the names of PyTorch's kernels, which `make_fx` records, and under old names. The kernels also
/// return the factors that their gradients need.
namespace relight::matrices {
namespace {

/// The LU factors and pivots of `a`.
Pair factors_of(const Tensor& a) {
  const auto [factors, pivots, status] = call<"aten::linalg_lu_factor_ex", Triple>(a);
  return {factors, pivots};
}

/// For a determinant PyTorch factors the transpose, if that spares it a copy. Its gradient relies on this.
Pair determinant_factors(const Tensor& a) {
  check_square(a);
  return factors_of(a.is_contiguous() && !is_complex(a.dtype()) ? transpose(a, -2, -1) : a);
}

void check_status(const Tensor& status, const std::string& name) {
  const int64_t worst = status.numel() == 0 ? 0 : item(call<"aten::max">(call<"aten::abs">(status))).to_int();
  check(worst == 0, "{} failed at step {}: the matrix is singular or not positive-definite", name, worst);
}

Triple svd_with_choice(const Tensor& a, bool full, bool wants_vectors) {
  if (wants_vectors) return call<"aten::linalg_svd", Triple>(a, full);
  return {empty(Dims{0}, a.dtype()), singular_values(a), empty(Dims{0}, a.dtype())};
}

Pair eigh_with_choice(const Tensor& a, const std::string& triangle, bool wants_vectors) {
  const auto [values, vectors] = call<"aten::linalg_eigh", Pair>(a, triangle);
  return {values, wants_vectors ? vectors : empty(Dims{0}, a.dtype())};
}

Tensor vander(const Tensor& x, std::optional<int64_t> given, bool is_increasing) {
  const int64_t count = given.value_or(x.numel());
  check(x.dim() == 1 && count >= 0, "it needs a vector and an N that is not negative, but got {} and {}", x, count);
  const Tensor powers = narrow(call<"aten::linalg_vander">(x, std::max<int64_t>(count, 2)), 1, 0, count);
  return packed(is_increasing ? powers : call<"aten::flip">(powers, Dims{1}));
}

const Family family("matrix_forms", [](Library& library) {
  library.composite("aten::_linalg_det(Tensor A) -> (Tensor result, Tensor LU, Tensor pivots)", [](const Tensor& a) {
    return std::tuple_cat(std::tuple(call<"aten::linalg_det">(a)), determinant_factors(a));
  });
  library.composite(
      "aten::_linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet, Tensor LU, Tensor pivots)",
      [](const Tensor& a) { return std::tuple_cat(call<"aten::linalg_slogdet", Pair>(a), determinant_factors(a)); });
  library.composite(
      "aten::_linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, "
      "Tensor "
      "LU, Tensor pivots, Tensor info)",
      [](const Tensor& a, const Tensor& b, bool left, bool check_errors) {
        const auto [solution, status] = call<"aten::linalg_solve_ex", Pair>(a, b, left, check_errors);
        return std::tuple_cat(std::tuple(solution), factors_of(a), std::tuple(status));
      });
  library.composite(
      "aten::_linalg_svd(Tensor A, bool full_matrices=False, bool compute_uv=True, *, str? driver=None) -> (Tensor U, "
      "Tensor S, Tensor Vh)",
      svd_with_choice);
  library.composite(
      "aten::_linalg_eigh(Tensor A, str UPLO=\"L\", bool compute_v=True) -> (Tensor eigenvalues, Tensor eigenvectors)",
      eigh_with_choice);
  library.builtin("aten::_linalg_check_errors(Tensor info, str api_name, *, bool is_matrix) -> ()", check_status)
      .with_effects();
  library.composite("aten::vander(Tensor x, int? N=None, bool increasing=False) -> Tensor", vander);
});

}  // namespace
}  // namespace relight::matrices
