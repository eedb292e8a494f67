#include <algorithm>
#include <cmath>

#include "runtime/ops/linalg/matrices.h"

namespace relight::matrices {
namespace {

Tensor magnitudes(const Tensor& self) { return call<"aten::abs">(self); }

/// Numbers whose product is the determinant: the diagonal of U, negated wherever two rows were exchanged.
Tensor determinant_factors(const Tensor& a) {
  check_square(a);
  const auto [lu, pivots, status] = call<"relight::lu", Triple>(a, false);
  return call<"aten::diagonal">(lu, 0, -2, -1) * where(pivots == iota(a.size(-1)) + 1, 1, -1);
}

Tensor determinant(const Tensor& a) { return squeeze(prod(determinant_factors(a), {-1}), {-1}); }

Pair slogdet(const Tensor& a) {
  const Tensor factors = determinant_factors(a);
  return {squeeze(prod(call<"aten::sgn">(factors), {-1}), {-1}), squeeze(sum(log(magnitudes(factors)), {-1}), {-1})};
}

Tensor logdet(const Tensor& a) {
  const auto [sign, logarithm] = slogdet(a);
  return log(sign) + logarithm;
}

Tensor power(const Tensor& a, int64_t exponent) {
  check(a.dim() >= 2 && a.size(-1) == a.size(-2), "the input must be batches of square matrices, but is {}", a);
  if (exponent == 0) return packed(identities(a, a.size(-1), a.size(-1)));
  if (exponent == 1) return packed(clone(a));
  if (exponent == -1) return call<"aten::linalg_inv">(a);
  const Tensor root = power(a, exponent / 2);
  const Tensor square = matmul(root, root);
  return exponent % 2 == 0 ? square : matmul(square, exponent > 0 ? a : power(a, -1));
}

/// Halves the matrices until their Taylor series converges fast, and then squares the result as often.
Tensor exponential(const Tensor& a) {
  check_square(a);
  if (a.numel() == 0) return clone(a);
  const Tensor wide = cast(a, promote_types(a.dtype(), DType::Double));
  const Tensor norms = amax(sum(magnitudes(wide), {-2}), {-1});
  const Tensor halvings = where((norms > 1) & (norms < INFINITY), call<"aten::ceil">(call<"aten::log2">(norms)), 0);
  const Tensor small = wide / call<"aten::exp2">(halvings);
  const Tensor identity = identities(wide, a.size(-1), a.size(-1));
  Tensor result = identity;
  for (int term = 18; term > 0; --term)
    result = identity + (matmul(small, result) / term);  // 1 / 19! is below rounding.
  for (int64_t left = item(call<"aten::max">(halvings)).to_int(); left > 0; --left) {
    result = where(halvings >= left, matmul(result, result), result);
  }
  return cast(result, a.dtype());
}

Tensor vander(const Tensor& x, std::optional<int64_t> given) {
  const Tensor points = unsqueeze(x.dim() == 0 ? unsqueeze(x, 0) : x, -1);
  const int64_t count = given.value_or(points.size(-2));
  check(count > 1, "N must be greater than 1, but is {}", count);
  return call<"aten::cumprod">(where(iota(count) == 0, 1, points), -1);
}

/// The norm of each matrix, as a 1 by 1 matrix. `order` is a number, "fro" or "nuc".
Tensor norm_of(const Tensor& a, const IValue& order) {
  if (!order.is_number()) {
    if (order.to_str() == "fro") return call<"aten::linalg_vector_norm">(a, 2, Dims{-2, -1}, true);
    check(order.to_str() == "nuc", "the order {} is not supported", order);
    return unsqueeze(sum(singular_values(a), {-1}), -1);
  }
  const double p = order.to_scalar().to_double();
  const double size = std::abs(p);
  check(size == 1 || size == 2 || std::isinf(size), "the order {} is not supported", order);
  const Tensor candidates = size == 2 ? unsqueeze(singular_values(a), -1) : sum(magnitudes(a), {size == 1 ? -2 : -1});
  if (p < 0) return amin(candidates, {-2, -1});
  return candidates.numel() == 0 ? sum(candidates, {-2, -1}) : amax(candidates, {-2, -1});
}

Tensor matrix_norm(const Tensor& self, const IValue& order, const Dims& dims, bool keep, std::optional<DType> dtype) {
  check(!is_integral(self.dtype()), "it needs a floating point or complex tensor, not {}", self.dtype());
  const Dims sorted = wrap_dims(dims, self.dim());
  check(sorted.size() == 2, "it reduces two dimensions of a matrix, not {} of {}", dims, self);
  Dims matrix_last;
  std::ranges::set_difference(identity_order(self.dim()), sorted, std::back_inserter(matrix_last));
  matrix_last.insert(matrix_last.end(), dims.begin(), dims.end());
  const Tensor norms =
      packed(squeeze(norm_of(permute(cast(self, dtype.value_or(self.dtype())), matrix_last), order), {-2, -1}));
  return keep ? unsqueeze(unsqueeze(norms, sorted[0]), sorted[1]) : norms;
}

Tensor condition_number(const Tensor& a, const IValue& given) {
  if (a.numel() == 0) return full(batch_sizes(a), 0, real_type(a.dtype()));
  const IValue order = given.is_none() ? IValue(2) : given;
  if (order.is_number() && std::abs(order.to_scalar().to_double()) == 2) {
    return squeeze(norm_of(a, order) / norm_of(a, -order.to_scalar().to_double()), {-2, -1});
  }
  const Tensor product = norm_of(a, order) * norm_of(call<"aten::linalg_inv_ex", Pair>(a).first, order);
  return squeeze(where(call<"aten::isnan">(product), INFINITY, product),
                 {-2, -1});  // A singular matrix has NaN in its inverse.
}

const Family family("matrix_functions", [](Library& library) {
  library.composite({"aten::linalg_det(Tensor A) -> Tensor", "aten::det(Tensor self) -> Tensor"}, determinant);
  library.composite({"aten::linalg_slogdet(Tensor A) -> (Tensor sign, Tensor logabsdet)",
                     "aten::slogdet(Tensor self) -> (Tensor sign, Tensor logabsdet)"},
                    slogdet);
  library.composite("aten::logdet(Tensor self) -> Tensor", logdet);
  library.composite("aten::linalg_matrix_power(Tensor self, int n) -> Tensor", power).also("aten::matrix_power");
  library.composite("aten::linalg_matrix_exp(Tensor self) -> Tensor", exponential).also("aten::matrix_exp");
  library.composite("aten::linalg_vander(Tensor x, *, SymInt? N=None) -> Tensor", vander);

  library.composite({"aten::linalg_matrix_norm(Tensor self, Scalar ord, int[] dim=[-2, -1], bool keepdim=False, *, "
                     "ScalarType? dtype=None) -> Tensor",
                     "aten::linalg_matrix_norm.str_ord(Tensor self, str ord=\"fro\", int[] dim=[-2, -1], bool "
                     "keepdim=False, *, ScalarType? dtype=None) -> Tensor"},
                    matrix_norm);
  library
      .composite("aten::nuclear_norm(Tensor self, bool keepdim=False) -> Tensor",
                 [](const Tensor& self, bool keep) {
                   return matrix_norm(self, "nuc", identity_order(self.dim()), keep, std::nullopt);
                 })
      .autocast(CastPolicy::Widen);
  library
      .composite("aten::nuclear_norm.dim(Tensor self, int[2] dim, bool keepdim=False) -> Tensor",
                 [](const Tensor& self, const Dims& dims, bool keep) {
                   return matrix_norm(self, "nuc", dims, keep, std::nullopt);
                 })
      .autocast(CastPolicy::Widen);
  library.composite({"aten::linalg_cond(Tensor self, Scalar? p=None) -> Tensor",
                     "aten::linalg_cond.p_str(Tensor self, str p) -> Tensor"},
                    condition_number);
});

}  // namespace
}  // namespace relight::matrices
