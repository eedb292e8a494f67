#include "runtime/ops/reduction/reductions.h"

#include "runtime/autograd/backward.h"
#include "runtime/ops/pointwise/formulas.h"

namespace relight {

Tensor sum(const Tensor& self, const Dims& dims) { return call<"relight::sum">(self, wrap_dims(dims, self.dim())); }

Tensor prod(const Tensor& self, const Dims& dims) { return call<"relight::prod">(self, wrap_dims(dims, self.dim())); }

namespace {

Dims nonempty_dims(const Tensor& self, const Dims& dims) {
  const Dims wrapped = wrap_dims(dims, self.dim());
  for (const int64_t dim : wrapped) check(self.size(dim) > 0, "the reduced dimension {} must not be empty", dim);
  return wrapped;
}

}  // namespace

Tensor amax(const Tensor& self, const Dims& dims) { return call<"relight::max">(self, nonempty_dims(self, dims)); }

Tensor amin(const Tensor& self, const Dims& dims) { return call<"relight::min">(self, nonempty_dims(self, dims)); }

Tensor mean(const Tensor& self, const Dims& dims) {
  check(!is_integral(self.dtype()), "a mean needs a floating point or complex dtype, not {}", self.dtype());
  return cast(sum(widen(self), dims) / reduced_count(self, dims), self.dtype());
}

Size reduced_count(const Tensor& self, const Dims& dims) {
  Size count = 1;
  for (const int64_t dim : wrap_dims(dims, self.dim())) count *= self.size(dim);
  return count;
}

Tensor accumulated(const Tensor& self, OptionalDType dtype) {
  return cast(self, dtype.value_or(is_integral(self.dtype()) ? DType::Long : self.dtype()));
}

Tensor first_of(const Tensor& extremes, const Tensor& self, const Dims& dims) {
  if (!needs_gradient(self)) return extremes;
  Dims sizes(self.dim(), 1);
  for (const int64_t dim : wrap_dims(dims, self.dim())) sizes[dim] = self.size(dim);
  const Tensor positions = view(iota(numel(sizes)), sizes);
  const Tensor first = amin(where((self == extremes) | call<"aten::isnan">(self), positions, INT64_MAX), dims);
  return sum(where(positions == first, self, 0), dims);
}

Tensor root(const Tensor& squares) { return needs_gradient(squares) ? call<"relight::root">(squares) : sqrt(squares); }

Tensor positions_along(const Tensor& self, int64_t dim) {
  dim = wrap_dim(dim, self.dim());
  Dims sizes(self.dim(), 1);
  if (self.dim() > 0) sizes[dim] = self.size(dim);
  return view(iota(numel(sizes)), sizes);
}

namespace {

/// The product of the others. A quotient would not give that for a zero.
Tensor product_derivative(const Backward& backward) {
  const Dims dims = backward[1].to_dims();
  const Tensor is_zero = backward.tensor(0) == 0;
  const Tensor factors = where(is_zero, 1, backward.tensor(0));
  const Tensor zeros = cast(is_zero, DType::Long);
  return where(sum(zeros, dims) > zeros, 0, backward.gradient * prod(factors, dims) / factors);
}

/// Equal extremes share the gradient.
Tensor extreme_derivative(const Backward& backward) {
  const Tensor& self = backward.tensor(0);
  const Tensor is_extreme = (self == backward.results().to_tensor()) | call<"aten::isnan">(self);
  return where(is_extreme, backward.gradient / sum(cast(is_extreme, DType::Long), backward[1].to_dims()), 0);
}

Tensor without_nan(const Tensor& self) {
  return is_integral(self.dtype()) ? self : where(call<"aten::isnan">(self), 0, self);
}

Tensor nanmean(const Tensor& self, const Dims& dims) {
  check(!is_integral(self.dtype()), "a mean needs a floating point or complex dtype, not {}", self.dtype());
  const Tensor count = reduced_count(self, dims) - sum(cast(call<"aten::isnan">(self), DType::Long), dims);
  return cast(sum(without_nan(widen(self)), dims) / count, self.dtype());
}

Tensor count_nonzero(const Tensor& self, const OptionalDims& dims) {
  return reduce(sum, cast(cast(self, DType::Bool), DType::Long), dims, false);
}

Tensor logsumexp(const Tensor& self, const Dims& dims) {
  const DType dtype = is_integral(self.dtype()) ? DType::Float : self.dtype();
  const Tensor x = widen(cast(self, dtype));
  if (x.numel() == 0) return cast(log(sum(x, dims)), dtype);
  const Tensor largest = amax(cast(detach(x), real_type(x.dtype())), dims);
  const Tensor shift = where(call<"aten::isinf">(largest), 0, largest);  // Subtracting an infinity would give NaN.
  return cast(log(sum(exp(x - shift), dims)) + shift, dtype);
}

Tensor sum_to_size(const Tensor& self, const Dims& sizes) {
  check(broadcast_sizes(sizes, self.sizes()) == self.sizes(), "the sizes {} do not expand to those of {}", sizes, self);
  Dims dims;
  for (int64_t dim = -self.dim(); dim < 0; ++dim) {
    if (-dim > std::ssize(sizes) || sizes.end()[dim] != self.size(dim)) dims.push_back(dim);
  }
  return dims.empty() ? self : view(sum(accumulated(self, std::nullopt), dims), sizes);
}

/// Defines `any` or `all`. Unlike other reductions, they take an empty list of dimensions to mean none.
template <OperatorName Primitive>
void define_quantifier(Library& library, std::string_view name) {
  static constexpr auto quantify = [](const Tensor& self, const OptionalDims& dims, bool keep) {
    const Dims chosen = wrap_dims(dims.value_or(identity_order(self.dim())), self.dim());
    const Tensor result = call<Primitive>(cast(self, DType::Bool), chosen);
    return cast(keep ? result : squeeze(result, chosen), self.dtype() == DType::Byte ? DType::Byte : DType::Bool);
  };
  library.composite(fmt::format("aten::{}(Tensor self) -> Tensor", name),
                    [](const Tensor& self) { return quantify(self, std::nullopt, false); });
  library.composite(fmt::format("aten::{}.dim(Tensor self, int dim, bool keepdim=False) -> Tensor", name),
                    [](const Tensor& self, int64_t dim, bool keep) { return quantify(self, Dims{dim}, keep); });
  library.composite(fmt::format("aten::{}.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor", name),
                    quantify);
}

const Family family("reductions", [](Library& library) {
  library.reduction("relight::sum(Tensor self, int[] dims) -> Tensor", ReductionKind::Sum)
      .derivative([](const Backward& backward) { return backward.gradient; });
  library.reduction("relight::prod(Tensor self, int[] dims) -> Tensor", ReductionKind::Product)
      .derivative(product_derivative);
  library.reduction("relight::max(Tensor self, int[] dims) -> Tensor", ReductionKind::Max)
      .derivative(extreme_derivative);
  library.reduction("relight::min(Tensor self, int[] dims) -> Tensor", ReductionKind::Min)
      .derivative(extreme_derivative);

  library.pointwise("relight::root(Tensor self) -> Tensor", Promotion::ToFloat, [](Expr x) { return sqrt(x); })
      .derivative([](const Backward& backward) {
        const Tensor length = backward.results().to_tensor();
        return where(length == 0, 0, backward.gradient / (length * 2));
      });

  library
      .composite(
          "aten::sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
          [](const Tensor& self, const OptionalDims& dims, bool keep, OptionalDType dtype) {
            return reduce(sum, accumulated(self, dtype), dims, keep);
          })
      .autocast(CastPolicy::Widen);
  library
      .composite(
          "aten::sum(Tensor self, *, ScalarType? dtype=None) -> Tensor",
          [](const Tensor& self, OptionalDType dtype) { return reduce(sum, accumulated(self, dtype), {}, false); })
      .autocast(CastPolicy::Widen);
  library
      .composite("aten::mean.dim(Tensor self, int[1]? dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
                 [](const Tensor& self, const OptionalDims& dims, bool keep, OptionalDType dtype) {
                   return reduce(mean, cast(self, dtype.value_or(self.dtype())), dims, keep);
                 })
      .quantized(QuantizedForm::Average);
  library
      .composite("aten::mean(Tensor self, *, ScalarType? dtype=None) -> Tensor",
                 [](const Tensor& self, OptionalDType dtype) {
                   return reduce(mean, cast(self, dtype.value_or(self.dtype())), {}, false);
                 })
      .quantized(QuantizedForm::Average);
  library
      .composite(
          "aten::prod(Tensor self, *, ScalarType? dtype=None) -> Tensor",
          [](const Tensor& self, OptionalDType dtype) { return reduce(prod, accumulated(self, dtype), {}, false); })
      .autocast(CastPolicy::Widen);
  library
      .composite("aten::prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
                 [](const Tensor& self, int64_t dim, bool keep, OptionalDType dtype) {
                   return reduce(prod, accumulated(self, dtype), Dims{dim}, keep);
                 })
      .autocast(CastPolicy::Widen);
  library.composite("aten::sum_to_size(Tensor self, SymInt[] size) -> Tensor", sum_to_size).may_return_input();

  library.composite(
      "aten::nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      [](const Tensor& self, const OptionalDims& dims, bool keep, OptionalDType dtype) {
        return reduce(sum, accumulated(without_nan(self), dtype), dims, keep);
      });
  library.composite(
      "aten::nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor",
      [](const Tensor& self, const OptionalDims& dims, bool keep, OptionalDType dtype) {
        return reduce(nanmean, cast(self, dtype.value_or(self.dtype())), dims, keep);
      });
  library.composite(
      "aten::count_nonzero(Tensor self, int? dim=None) -> Tensor",
      [](const Tensor& self, std::optional<int64_t> dim) { return count_nonzero(self, dim ? Dims{*dim} : Dims()); });
  library.composite("aten::count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor", count_nonzero);
  define_quantifier<"relight::max">(library, "any");
  define_quantifier<"relight::min">(library, "all");

  library
      .composite("aten::logsumexp(Tensor self, int[1] dim, bool keepdim=False) -> Tensor",
                 [](const Tensor& self, const Dims& dims, bool keep) { return reduce(logsumexp, self, dims, keep); })
      .also("aten::special_logsumexp")
      .autocast(CastPolicy::Widen);
});

}  // namespace
}  // namespace relight
