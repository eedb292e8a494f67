#include <algorithm>
#include <cfloat>

#include "runtime/autograd/backward.h"
#include "runtime/ops/linalg/matrices.h"

namespace relight::matrices {

Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool unit) {
  const auto [triangles, right_sides] = in_one_batch(a, b);
  return transpose(call<"relight::solve_triangular">(triangles, right_sides, upper, unit), -2, -1);
}

namespace {

// Square systems. Unless `left`, they are `x a = b`.

Tensor solve_triangular_on(const Tensor& a, const Tensor& b, bool upper, bool left, bool unit) {
  return in_columns(left ? solve_triangular(a, b, upper, unit)
                         : adjoint(solve_triangular(adjoint(a), adjoint(b), !upper, unit)));
}

Pair legacy_solve_triangular(const Tensor& b, const Tensor& a, bool upper, bool transposed, bool unit) {
  return {in_columns(solve_triangular(transposed ? transpose(a, -2, -1) : a, b, upper != transposed, unit)),
          in_columns(clone(in_one_batch(a, b).first))};
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  const Tensor lower = upper ? adjoint(factor) : factor;
  return in_columns(solve_triangular(adjoint(lower), solve_triangular(lower, b, false, false), true, false));
}

/// Row `i` of the result is row `order[i]` of `a`.
Tensor rows_in(const Tensor& order, const Tensor& a) {
  return gather(unsqueeze(transpose(a, -2, -1), -3), {unsqueeze(order, -1)});
}

Tensor lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left, bool is_adjoint) {
  if (!left) return adjoint(lu_solve(lu, pivots, adjoint(b), true, !is_adjoint));
  check(b.size(-2) == lu.size(-1), "the matrices {} and {} do not fit together", lu, b);
  const Tensor order = call<"relight::row_order">(pivots, lu.size(-2));
  if (!is_adjoint)
    return in_columns(solve_triangular(lu, solve_triangular(lu, rows_in(order, b), false, true), true, false));
  const Tensor ul = adjoint(lu);
  const Tensor rows = solve_triangular(ul, solve_triangular(ul, b, false, false), true, true);
  return in_columns(rows_in(call<"aten::argsort">(order), rows));
}

Tensor ldl_solve(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian) {
  const auto [factors, right_sides] = in_one_batch(ld, b);
  return in_columns(
      call<"relight::solve_ldl">(factors, right_sides, expand(pivots, batch_sizes(factors, {ld.size(-1)})), hermitian));
}

/// Whether `b` is one vector, or one for each matrix of `a`, rather than matrices.
bool holds_vectors(const Tensor& a, const Tensor& b) {
  return b.dim() == 1 || b.sizes() == batch_sizes(a, {a.size(-2)});
}

/// The factors are kept if they serve several systems, or a derivative.
Pair solve_matrices(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  if (left && is_same(batch_sizes(a), batch_sizes(b)) && !needs_gradient(a) && !needs_gradient(b)) {
    const auto [transposes, status] = call<"relight::solve", Pair>(a, b, check_errors);
    return {transpose(transposes, -2, -1), status};
  }
  const auto [lu, pivots, status] = call<"relight::lu", Triple>(a, check_errors);
  return {lu_solve(lu, pivots, b, left, false), status};
}

/// The solution and the status.
Pair solve(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  check_square(a);
  if (!holds_vectors(a, b)) return solve_matrices(a, b, left, check_errors);
  check(left, "with left=False, the right side must be a matrix");
  const auto [columns, status] = solve_matrices(a, unsqueeze(b, -1), true, check_errors);
  return {squeeze(columns, {-1}), status};
}

Pair inverse(const Tensor& a, bool check_errors) {
  return solve(a, identities(a, a.size(-1), a.size(-1)), true, check_errors);
}

Tensor tensorinv(const Tensor& self, int64_t split) {
  check(split > 0 && split <= self.dim(), "ind must be between 1 and {}, but is {}", self.dim(), split);
  Dims sizes = self.sizes();
  const Dims matrix_sizes = {numel(Dims(sizes.begin(), sizes.begin() + split)),
                             numel(Dims(sizes.begin() + split, sizes.end()))};
  std::ranges::rotate(sizes, sizes.begin() + split);
  return reshape(inverse(reshape(self, matrix_sizes), true).first, sizes);
}

Tensor tensorsolve(Tensor a, const Tensor& b, const std::optional<Dims>& moved) {
  check(b.dim() <= a.dim(), "the right side {} has more dimensions than {}", b, a);
  if (moved) {
    const Dims last = wrap_dims(*moved, a.dim());
    Dims order;
    std::ranges::set_difference(identity_order(a.dim()), last, std::back_inserter(order));
    order.insert(order.end(), moved->begin(), moved->end());
    a = permute(a, order);
  }
  const Dims sizes(a.sizes().begin() + b.dim(), a.sizes().end());
  return view(solve(reshape(a, {b.numel(), numel(sizes)}), reshape(b, {b.numel()}), true, true).first, sizes);
}

// Systems of any shape and rank.

/// Singular values count as zero up to the greater of these. Each is None, a number, or a tensor with one a matrix.
struct Tolerance {
  IValue absolute;
  IValue relative;  ///< It is relative to the largest singular value.
};

/// Which of the singular `values` of `a` count.
Tensor are_significant(const Tensor& a, const Tensor& values, const Tolerance& tolerance) {
  const auto per_matrix = [&](const IValue& bound) {
    return bound.is_tensor() ? unsqueeze(bound.to_tensor(), -1)
                             : Tensor::scalar(bound.is_none() ? 0 : bound.to_scalar(), values.dtype());
  };
  const double rounding = (values.dtype() == DType::Float ? FLT_EPSILON : DBL_EPSILON) *
                          static_cast<double>(std::max(a.size(-2), a.size(-1)));
  const Tensor absolute = per_matrix(tolerance.absolute);
  const Tensor relative =
      tolerance.relative.is_none() ? where(absolute > 0, 0, per_matrix(rounding)) : per_matrix(tolerance.relative);
  return (values > absolute) & (values > relative * slice(values, -1, 0, 1));
}

/// If `hermitian`, the matrix that the lower triangle of `a` stands for.
Tensor completed(const Tensor& a, bool hermitian) {
  if (!hermitian) return a;
  check_square(a);
  return call<"aten::tril">(a) + adjoint(call<"aten::tril">(a, -1));
}

Tensor pseudoinverse(const Tensor& a, const Tolerance& tolerance, bool hermitian) {
  const auto [u, values, vh] = svd(completed(a, hermitian), false);
  const Tensor reciprocals = where(are_significant(a, values, tolerance), 1 / values, 0);
  return matmul(adjoint(vh) * unsqueeze(reciprocals, -2), adjoint(u));
}

Tensor rank(const Tensor& a, const Tolerance& tolerance, bool hermitian) {
  const Tensor counted = are_significant(a, singular_values(completed(a, hermitian)), tolerance);
  return squeeze(sum(cast(counted, DType::Long), {-1}), {-1});
}

/// Every driver means the SVD here, but each has its own set of results, and leaves the others empty.
std::tuple<Tensor, Tensor, Tensor, Tensor> least_squares(const Tensor& a, const Tensor& b, const IValue& rcond,
                                                         const std::optional<std::string>& name) {
  const std::string driver = name.value_or("gelsy");
  const bool gives_values = driver == "gelsd" || driver == "gelss";
  check(gives_values || driver == "gelsy" || driver == "gels",
        "the driver must be gels, gelsy, gelsd or gelss, not '{}'", driver);
  const Tolerance tolerance{.relative = driver == "gels" ? IValue(0.0) : rcond};
  const bool is_vector = holds_vectors(a, b);
  const Tensor right_sides = is_vector ? unsqueeze(b, -1) : b;
  const Tensor solution = matmul(pseudoinverse(a, tolerance, false), right_sides);
  const Tensor ranks = rank(a, tolerance, false);

  const auto nothing = [&] { return empty(Dims{0}, real_type(a.dtype())); };
  Tensor residuals = nothing();
  if (a.size(-2) > a.size(-1) && driver != "gelsy" &&
      (driver == "gels" || item(call<"aten::all">(ranks == a.size(-1))).to_bool())) {
    const Tensor errors = call<"aten::abs">(matmul(a, solution) - right_sides);
    residuals = squeeze(sum(errors * errors, {-2}), {-2});
  }
  // LAPACK leaves the solution in the first rows of a copy of the right sides.
  const Size spare_rows = std::max<Size>(a.size(-2) - a.size(-1), 0);
  const Tensor rows = narrow(in_columns(constant_pad(solution, {0, 0, 0, spare_rows}, 0)), -2, 0, a.size(-1));
  return {is_vector ? squeeze(rows, {-1}) : rows, residuals, driver == "gels" ? iota(0) : ranks,
          gives_values ? singular_values(a) : nothing()};
}

void define_square_systems(Library& library) {
  library.composite(
      "aten::linalg_solve_triangular(Tensor self, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) "
      "-> Tensor",
      solve_triangular_on);
  library.composite(
      "aten::triangular_solve(Tensor self, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False) "
      "-> (Tensor solution, Tensor cloned_coefficient)",
      legacy_solve_triangular);
  library.composite("aten::cholesky_solve(Tensor self, Tensor input2, bool upper=False) -> Tensor", cholesky_solve);
  library.composite("aten::cholesky_inverse(Tensor self, bool upper=False) -> Tensor",
                    [](const Tensor& factor, bool upper) {
                      return cholesky_solve(identities(factor, factor.size(-1), factor.size(-1)), factor, upper);
                    });
  library.composite(
      "aten::linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) -> Tensor",
      lu_solve);
  library.composite(
      "aten::lu_solve(Tensor self, Tensor LU_data, Tensor LU_pivots) -> Tensor",
      [](const Tensor& b, const Tensor& lu, const Tensor& pivots) { return lu_solve(lu, pivots, b, true, false); });
  library.composite("aten::linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> Tensor",
                    ldl_solve);
  library.composite(
      "aten::linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (Tensor result, Tensor "
      "info)",
      solve);
  library.composite("aten::linalg_solve(Tensor A, Tensor B, *, bool left=True) -> Tensor",
                    [](const Tensor& a, const Tensor& b, bool left) { return solve(a, b, left, true).first; });
  library.composite("aten::linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (Tensor inverse, Tensor info)",
                    inverse);
  library.composite({"aten::linalg_inv(Tensor A) -> Tensor", "aten::inverse(Tensor self) -> Tensor"},
                    [](const Tensor& a) { return inverse(a, true).first; });
  library.composite("aten::linalg_tensorinv(Tensor self, int ind=2) -> Tensor", tensorinv);
  library.composite("aten::linalg_tensorsolve(Tensor self, Tensor other, int[]? dims=None) -> Tensor", tensorsolve);
}

void define_general_systems(Library& library) {
  library.composite({"aten::linalg_pinv(Tensor self, float rcond, bool hermitian=False) -> Tensor",
                     "aten::linalg_pinv.rcond_tensor(Tensor self, Tensor rcond, bool hermitian=False) -> Tensor"},
                    [](const Tensor& a, const IValue& rcond, bool hermitian) {
                      return pseudoinverse(a, {.relative = rcond}, hermitian);
                    });
  library.composite({"aten::linalg_pinv.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, bool "
                     "hermitian=False) -> Tensor",
                     "aten::linalg_pinv.atol_rtol_tensor(Tensor self, *, Tensor? atol=None, Tensor? rtol=None, bool "
                     "hermitian=False) -> Tensor"},
                    [](const Tensor& a, const IValue& atol, const IValue& rtol, bool hermitian) {
                      return pseudoinverse(a, {.absolute = atol, .relative = rtol}, hermitian);
                    });
  library.composite("aten::pinverse(Tensor self, float rcond=1.0000000000000001e-15) -> Tensor",
                    [](const Tensor& a, double rcond) { return pseudoinverse(a, {.relative = rcond}, false); });
  library.composite({"aten::linalg_matrix_rank(Tensor self, float tol, bool hermitian=False) -> Tensor",
                     "aten::linalg_matrix_rank.tol_tensor(Tensor input, Tensor tol, bool hermitian=False) -> Tensor"},
                    [](const Tensor& a, const IValue& tol, bool hermitian) {
                      return rank(a, {.absolute = tol, .relative = 0.0}, hermitian);
                    });
  library.composite({"aten::linalg_matrix_rank.atol_rtol_tensor(Tensor input, *, Tensor? atol=None, Tensor? rtol=None, "
                     "bool hermitian=False) -> Tensor",
                     "aten::linalg_matrix_rank.atol_rtol_float(Tensor self, *, float? atol=None, float? rtol=None, "
                     "bool hermitian=False) -> Tensor"},
                    [](const Tensor& a, const IValue& atol, const IValue& rtol, bool hermitian) {
                      return rank(a, {.absolute = atol, .relative = rtol}, hermitian);
                    });
  library.composite(
      "aten::linalg_lstsq(Tensor self, Tensor b, float? rcond=None, *, str? driver=None) -> (Tensor solution, Tensor "
      "residuals, Tensor rank, Tensor singular_values)",
      least_squares);
}

const Family family("solvers", [](Library& library) {
  define_square_systems(library);
  define_general_systems(library);
});

}  // namespace
}  // namespace relight::matrices
