#include "runtime/autograd/backward.h"
#include "runtime/ops/linalg/matrices.h"

namespace relight::matrices {

void check_matrices(const Tensor& a) {
  check(a.dim() >= 2, "the input must have at least 2 dimensions, but is {}", a);
  check(real_type(a.dtype()) == DType::Float || real_type(a.dtype()) == DType::Double,
        "the input must be Float, Double or complex, but is {}", a.dtype());
}

void check_square(const Tensor& a) {
  check_matrices(a);
  check(a.size(-1) == a.size(-2), "the input must be batches of square matrices, but is {}", a);
}

Tensor applied_shape(const Tensor& a, const Tensor& b) {
  check_matrices(a);
  check(a.dtype() == b.dtype() && batch_sizes(a) == batch_sizes(b) && a.size(-2) == b.size(-2),
        "the matrices {} and {} do not fit together", a, b);
  return Tensor::meta(b.dtype(), b.sizes());
}

Tensor solution_shape(const Tensor& a, const Tensor& b) {
  check_square(a);
  return applied_shape(a, b);
}

Dims batch_sizes(const Tensor& a, const Dims& trailing) {
  check(a.dim() >= 2, "the input must have at least 2 dimensions, but is {}", a);
  Dims sizes(a.sizes().begin(), a.sizes().end() - 2);
  sizes.insert(sizes.end(), trailing.begin(), trailing.end());
  return sizes;
}

Pair in_one_batch(const Tensor& a, const Tensor& b) {
  const auto expanded = [](const Tensor& self, const Tensor& other) {
    return expand(self, broadcast_sizes(self.sizes(), batch_sizes(other, {1, 1})));
  };
  return {expanded(a, b), expanded(b, a)};
}

Tensor identities(const Tensor& like, int64_t rows, int64_t columns) {
  return cast(expand(unsqueeze(iota(rows), 1), batch_sizes(like, {rows, 1})) == iota(columns), like.dtype());
}

namespace {

Tensor reflect(const Tensor& reflectors, const Tensor& tau, const Tensor& other) {
  return call<"relight::reflect">(reflectors, other, tau);
}

Tensor upper_triangle(const Tensor& a, int64_t rows) { return call<"aten::triu">(narrow(a, -2, 0, rows)); }

Pair qr(const Tensor& a, const std::string& mode) {
  check(mode == "reduced" || mode == "complete" || mode == "r",
        "the mode must be 'reduced', 'complete' or 'r', not '{}'", mode);
  const auto [reflectors, tau] = call<"aten::geqrf", Pair>(a);
  const int64_t width = mode == "complete" ? int64_t{a.size(-2)} : diagonal_length(a);
  return {
      mode == "r" ? empty(Dims{0}, a.dtype()) : in_columns(reflect(reflectors, tau, identities(a, a.size(-2), width))),
      in_columns(upper_triangle(reflectors, width))};
}

Tensor householder_product(const Tensor& reflectors, const Tensor& tau) {
  check(reflectors.size(-2) >= reflectors.size(-1), "the input must not be wider than tall, but is {}", reflectors);
  return in_columns(reflect(reflectors, tau, identities(reflectors, reflectors.size(-2), reflectors.size(-1))));
}

Tensor ormqr(const Tensor& reflectors, const Tensor& tau, const Tensor& other, bool left, bool transposed) {
  const Tensor q = reflect(reflectors, tau, identities(reflectors, reflectors.size(-2), reflectors.size(-2)));
  const Tensor factor = transposed ? adjoint(q) : q;
  return in_columns(left ? matmul(factor, other) : matmul(other, factor));
}

Triple lu_factor(const Tensor& a, bool pivot, bool check_errors) {
  check(pivot, "LU without pivoting is not supported");
  const auto [factors, pivots, status] = call<"relight::lu", Triple>(a, check_errors);
  return {in_columns(factors), pivots, status};
}

Triple lu_unpack(const Tensor& factors, const Tensor& pivots, bool wants_factors, bool wants_permutation) {
  const int64_t rows = factors.size(-2);
  const int64_t steps = diagonal_length(factors);
  const auto nothing = [&] { return empty(Dims{0}, factors.dtype()); };
  const Tensor permutation =
      wants_permutation
          ? cast(unsqueeze(iota(rows), 1) == unsqueeze(call<"relight::row_order">(pivots, rows), -2), factors.dtype())
          : nothing();
  if (!wants_factors) return {permutation, nothing(), nothing()};
  const Tensor lower = call<"aten::tril">(narrow(factors, -1, 0, steps), -1) + identities(factors, rows, steps);
  return {permutation, lower, upper_triangle(factors, steps)};
}

Pair cholesky(const Tensor& a, bool upper, bool check_errors) {
  const auto [transposes, status] = call<"relight::cholesky", Pair>(upper ? adjoint(a) : a, check_errors);
  const Tensor lower = transpose(transposes, -2, -1);
  return {in_columns(upper ? adjoint(lower) : lower), status};
}

/// A matrix whose lower triangle is the one of `a` that `triangle` names.
Tensor as_lower(const Tensor& a, const std::string& triangle) {
  const bool is_upper = triangle == "U" || triangle == "u";
  check(is_upper || triangle == "L" || triangle == "l", "UPLO must be 'L' or 'U', not '{}'", triangle);
  return is_upper ? adjoint(a) : a;
}

Pair eigh(const Tensor& a, const std::string& triangle) {
  const auto [values, vectors] = call<"relight::eigh", Pair>(as_lower(a, triangle));
  return {values, in_columns(vectors)};
}

/// The derivative of the values needs the vectors.
Tensor eigvalsh(const Tensor& a, const std::string& triangle) {
  return needs_gradient(a) ? eigh(a, triangle).first : call<"relight::eigvalsh">(as_lower(a, triangle));
}

/// Gives `v` rather than its adjoint, and zeros for vectors that are not wanted.
Triple legacy_svd(const Tensor& a, bool some, bool wants_vectors) {
  const auto zeros = [&](int64_t dim) { return full(batch_sizes(a, {a.size(dim), a.size(dim)}), 0, a.dtype()); };
  if (!wants_vectors) return {zeros(-2), singular_values(a), zeros(-1)};
  const auto [u, values, vh] = svd(a, !some);
  return {u, values, adjoint(vh)};
}

const Family family("factorizations", [](Library& library) {
  library.composite("aten::linalg_qr(Tensor A, str mode=\"reduced\") -> (Tensor Q, Tensor R)", qr);
  library.composite("aten::qr(Tensor self, bool some=True) -> (Tensor Q, Tensor R)",
                    [](const Tensor& a, bool some) { return qr(a, some ? "reduced" : "complete"); });
  library.composite({"aten::linalg_householder_product(Tensor input, Tensor tau) -> Tensor",
                     "aten::orgqr(Tensor self, Tensor input2) -> Tensor"},
                    householder_product);
  library.composite(
      "aten::ormqr(Tensor self, Tensor input2, Tensor input3, bool left=True, bool transpose=False) -> Tensor", ormqr);

  library.composite({"aten::linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (Tensor LU, "
                     "Tensor pivots, Tensor info)",
                     "aten::_lu_with_info(Tensor self, bool pivot=True, bool check_errors=True) -> (Tensor LU, Tensor "
                     "pivots, Tensor info)"},
                    lu_factor);
  library.composite("aten::linalg_lu_factor(Tensor A, *, bool pivot=True) -> (Tensor LU, Tensor pivots)",
                    [](const Tensor& a, bool pivot) {
                      const auto [factors, pivots, status] = lu_factor(a, pivot, true);
                      return Pair(factors, pivots);
                    });
  library.composite("aten::linalg_lu(Tensor A, *, bool pivot=True) -> (Tensor P, Tensor L, Tensor U)",
                    [](const Tensor& a, bool pivot) {
                      const auto [factors, pivots, status] = lu_factor(a, pivot, false);
                      return lu_unpack(factors, pivots, true, true);
                    });
  library.composite(
      "aten::lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True) -> (Tensor P, "
      "Tensor L, Tensor U)",
      lu_unpack);

  library.composite(
      "aten::linalg_cholesky_ex(Tensor self, *, bool upper=False, bool check_errors=False) -> (Tensor L, Tensor info)",
      cholesky);
  library.composite({"aten::linalg_cholesky(Tensor self, *, bool upper=False) -> Tensor",
                     "aten::cholesky(Tensor self, bool upper=False) -> Tensor"},
                    [](const Tensor& a, bool upper) { return cholesky(a, upper, true).first; });

  library.composite("aten::linalg_eigh(Tensor self, str UPLO=\"L\") -> (Tensor eigenvalues, Tensor eigenvectors)",
                    eigh);
  library.composite("aten::linalg_eigvalsh(Tensor self, str UPLO=\"L\") -> Tensor", eigvalsh);
  library.composite(
      "aten::linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (Tensor U, Tensor S, Tensor Vh)",
      svd);
  library.composite("aten::linalg_svdvals(Tensor A, *, str? driver=None) -> Tensor", singular_values);
  library.composite("aten::svd(Tensor self, bool some=True, bool compute_uv=True) -> (Tensor U, Tensor S, Tensor V)",
                    legacy_svd);
});

}  // namespace

Triple svd(const Tensor& a, bool full) {
  check_matrices(a);
  const int64_t rows = a.size(-2);
  const int64_t columns = a.size(-1);
  if (rows < columns) {
    const auto [v, values, uh] = svd(adjoint(a), full);
    return {in_columns(adjoint(uh)), values, in_columns(adjoint(v))};
  }
  if (rows == columns) {
    const auto [u, values, v] = call<"relight::square_svd", Triple>(a, true);
    return {in_columns(u), values, adjoint(v)};
  }
  // A tall matrix is `q r`, where `r` is square.
  const auto [reflectors, tau] = call<"aten::geqrf", Pair>(a);
  const auto [u, values, v] = call<"relight::square_svd", Triple>(upper_triangle(reflectors, columns), true);
  const Tensor extended = identities(a, rows, full ? rows : columns);
  copy_(narrow(narrow(extended, -2, 0, columns), -1, 0, columns), u);
  return {in_columns(reflect(reflectors, tau, extended)), values, adjoint(v)};
}

Tensor singular_values(const Tensor& a) {
  check_matrices(a);
  const Tensor tall = a.size(-2) < a.size(-1) ? transpose(a, -2, -1) : a;
  const Tensor square = a.size(-2) == a.size(-1) ? a : qr(tall, "r").second;
  return std::get<1>(call<"relight::square_svd", Triple>(square, false));
}

}  // namespace relight::matrices
