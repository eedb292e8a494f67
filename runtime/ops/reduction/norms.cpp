#include <cmath>

#include "runtime/ops/reduction/reductions.h"

namespace relight {
namespace {

using Order = std::optional<double>;

Tensor norm_of_real(const Tensor& x, double order, const Dims& dims) {
  if (order == 2) return root(sum(x * x, dims));
  if (order == 0) return sum(cast(x != 0, x.dtype()), dims);
  check(order > 0 || reduced_count(x, dims) > 0, "an empty dimension has no norm of the order {}", order);
  const Tensor sizes = call<"aten::abs">(x);
  if (std::isinf(order)) return order > 0 ? amax(sizes, dims) : amin(sizes, dims);
  return call<"aten::pow.Tensor_Scalar">(sum(call<"aten::pow.Tensor_Scalar">(sizes, order), dims), 1 / order);
}

Tensor vector_norm(const Tensor& self, Order order, const OptionalDims& dims, bool keep, OptionalDType dtype) {
  const Tensor input = cast(self, dtype.value_or(self.dtype()));
  check(!is_integral(self.dtype()), "it needs a floating point or complex tensor, not {}", self.dtype());
  check(
      category(input.dtype()) == category(self.dtype()) && promote_types(self.dtype(), input.dtype()) == input.dtype(),
      "the dtype {} is no wider form of {}", input.dtype(), self.dtype());
  const auto norm = [&](const Tensor& x, const Dims& chosen) { return norm_of_real(x, order.value_or(2), chosen); };
  const Tensor real = is_complex(input.dtype()) ? call<"aten::abs">(input) : widen(input);
  return cast(reduce(norm, real, dims, keep), real_type(input.dtype()));
}

/// A matrix norm if it is given an order and two dimensions, and else a vector norm.
Tensor linalg_norm(const Tensor& self, const IValue& order, const OptionalDims& dims, bool keep, OptionalDType dtype) {
  if (order.is_none()) return vector_norm(self, 2, dims, keep, dtype);
  const Dims chosen = dims.value_or(identity_order(self.dim()));
  check(chosen.size() == 1 || chosen.size() == 2, "with an order it reduces 1 or 2 dimensions, not {}", chosen.size());
  if (!order.is_number()) return call<"aten::linalg_matrix_norm.str_ord">(self, order, chosen, keep, dtype);
  if (chosen.size() == 2) return call<"aten::linalg_matrix_norm">(self, order, chosen, keep, dtype);
  return vector_norm(self, order.to_scalar().to_double(), chosen, keep, dtype);
}

/// Scales down each slice along `dim` whose norm exceeds `limit`.
Tensor renorm(const Tensor& self, double order, int64_t dim, double limit) {
  check(order > 0 && limit >= 0, "the order must be positive and the limit not negative, but they are {} and {}", order,
        limit);
  check(self.dim() > 1, "the input needs at least 2 dimensions, but has {}", self.dim());
  Dims others = identity_order(self.dim());
  others.erase(others.begin() + wrap_dim(dim, self.dim()));
  const Tensor norms = vector_norm(widen(self), order, others, true, std::nullopt);
  return packed(cast(self * where(norms > limit, limit / (norms + 1e-7), 1), self.dtype()));
}

const Family family("norms", [](Library& library) {
  const std::string options = "int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor";
  library.composite("aten::linalg_vector_norm(Tensor self, Scalar ord=2, " + options, vector_norm);
  library.composite({"aten::linalg_norm(Tensor self, Scalar? ord=None, " + options,
                     "aten::linalg_norm.ord_str(Tensor self, str ord, " + options},
                    linalg_norm);

  library.composite("aten::norm.Scalar(Tensor self, Scalar p=2) -> Tensor",
                    [](const Tensor& self, double order) { return vector_norm(self, order, {}, false, {}); });
  library.composite("aten::norm.ScalarOpt_dim(Tensor self, Scalar? p, int[1] dim, bool keepdim=False) -> Tensor",
                    [](const Tensor& self, Order order, const Dims& dims, bool keep) {
                      return vector_norm(self, order, dims, keep, {});
                    });
  library.composite(
      "aten::norm.ScalarOpt_dim_dtype(Tensor self, Scalar? p, int[1] dim, bool keepdim, *, ScalarType dtype) -> Tensor",
      vector_norm);
  library.composite(
      "aten::norm.ScalarOpt_dtype(Tensor self, Scalar? p, *, ScalarType dtype) -> Tensor",
      [](const Tensor& self, Order order, DType dtype) { return vector_norm(self, order, {}, false, dtype); });
  library
      .composite("aten::frobenius_norm.dim(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
                 [](const Tensor& self, const Dims& dims, bool keep) { return vector_norm(self, 2, dims, keep, {}); })
      .autocast(CastPolicy::Widen);

  library
      .composite(
          "aten::dist(Tensor self, Tensor other, Scalar p=2) -> Tensor",
          [](const Tensor& a, const Tensor& b, double order) { return vector_norm(a - b, order, {}, false, {}); })
      .autocast(CastPolicy::Widen);
  library.composite("aten::renorm(Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor", renorm)
      .in_place()
      .autocast(CastPolicy::Widen);
});

}  // namespace
}  // namespace relight
