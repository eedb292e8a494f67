#include <algorithm>

#include "runtime/ops/reduction/reductions.h"

namespace relight {
namespace {

/// Which of `var`, `std`, `var_mean` and `std_mean` an operator is.
struct Spread {
  bool takes_root;
  bool gives_mean;

  IValue operator()(const Tensor& self, const OptionalDims& dims, double correction, bool keep) const {
    const Dims chosen = chosen_dims(self, dims);
    const auto finish = [&](const Tensor& result, DType dtype) {
      return cast(keep ? result : squeeze(result, chosen), dtype);
    };
    check(!is_integral(self.dtype()), "it needs a floating point or complex tensor, not {}", self.dtype());
    // Two passes, since the mean of squares less the squared mean would cancel. In double precision, the squares of
    // floats neither overflow nor vanish, and equal floats have exactly their own value as their mean.
    const Tensor center = mean(cast(self, promote_types(self.dtype(), DType::Double)), chosen);
    const Tensor deviation = is_complex(self.dtype()) ? call<"aten::abs">(self - center) : self - center;
    const Scalar::Function corrected = [](std::span<const Scalar> given) -> Scalar {
      return std::max(given[0].to_double() - given[1].to_double(), 0.0);
    };
    const Scalar freedom = Scalar::computed(corrected, {reduced_count(self, chosen), correction});
    const Tensor variance = sum(deviation * deviation, chosen) / freedom;
    const Tensor spread = finish(takes_root ? root(variance) : variance, real_type(self.dtype()));
    return gives_mean ? IValue::tuple({spread, finish(center, self.dtype())}) : spread;
  }
};

void define_spread(Library& library, std::string_view name, Spread spread, QuantizedForm form = QuantizedForm::None) {
  const auto schema = [&](std::string_view rest) {
    return fmt::format("aten::{}{} -> {}", name, rest, spread.gives_mean ? "(Tensor, Tensor)" : "Tensor");
  };
  library
      .composite(schema("(Tensor self, bool unbiased=True)"),
                 [=](const Tensor& self, bool unbiased) { return spread(self, {}, unbiased ? 1 : 0, false); })
      .quantized(form);
  library
      .composite(schema(".dim(Tensor self, int[1]? dim, bool unbiased=True, bool keepdim=False)"),
                 [=](const Tensor& self, const OptionalDims& dims, bool unbiased, bool keep) {
                   return spread(self, dims, unbiased ? 1 : 0, keep);
                 })
      .quantized(form);
  library
      .composite(schema(".correction(Tensor self, int[1]? dim=None, *, Scalar? correction=None, bool keepdim=False)"),
                 [=](const Tensor& self, const OptionalDims& dims, std::optional<double> correction, bool keep) {
                   return spread(self, dims, correction.value_or(1), keep);
                 })
      .quantized(form);
}

/// Rows are variables and columns observations. Either kind of weights may be undefined.
Tensor covariance(const Tensor& self, int64_t correction, const Tensor& frequencies, const Tensor& importances) {
  check(self.dim() <= 2 && self.dtype() != DType::Bool, "it needs numbers in at most 2 dimensions, not {}", self);
  check(!frequencies.defined() || category(frequencies.dtype()) == Category::Integer, "fweights must be integers");
  check(!importances.defined() || is_floating(importances.dtype()), "aweights must be floating-point numbers");
  const DType dtype = result_type(std::array<IValue, 3>{self, importances, 1.0});
  const Tensor x = widen(cast(call<"aten::atleast_2d">(self), dtype));
  const DType real = real_type(x.dtype());
  Tensor weights = full(Dims{x.size(1)}, 1, real);
  for (const Tensor& factor : {frequencies, importances}) {
    if (!factor.defined()) continue;
    check(factor.dim() <= 1 && factor.numel() == x.size(1), "there are {} observations, but the weights are {}",
          x.size(1), factor);
    check(item(call<"aten::all">(factor >= 0)).to_bool(), "weights cannot be negative or NaN");
    weights = weights * cast(factor, real);
  }
  const Tensor total = sum(weights, {0});
  if (frequencies.defined() || importances.defined()) check(item(total).to_bool(), "the weights add up to zero");
  const Tensor lost =
      importances.defined() ? sum(weights * cast(importances, real), {0}) / total : full(Dims{1}, 1, real);
  const Tensor freedom = call<"aten::relu">(total - (lost * correction));
  const Tensor deviation = x - (sum(x * weights, {1}) / total);
  const Tensor products = matmul(deviation, call<"aten::mH">(deviation * weights));
  return squeeze(cast(products / freedom, dtype), {0, 1});
}

Tensor correlation(const Tensor& self) {
  const Tensor matrix = covariance(self, 1, {}, {});
  if (matrix.dim() == 0) return matrix / matrix;  // NOLINT(misc-redundant-expression): NaN if there is no variance.
  const Tensor spread = sqrt(cast(call<"aten::diagonal">(matrix), real_type(matrix.dtype())));
  const Tensor result = matrix / unsqueeze(spread, 1) / spread;
  return is_complex(result.dtype()) ? result : call<"aten::clamp">(result, -1, 1);  // Rounding may overshoot.
}

const Family family("statistics", [](Library& library) {
  define_spread(library, "var", {.takes_root = false, .gives_mean = false});
  define_spread(library, "std", {.takes_root = true, .gives_mean = false}, QuantizedForm::Reals);
  define_spread(library, "var_mean", {.takes_root = false, .gives_mean = true});
  define_spread(library, "std_mean", {.takes_root = true, .gives_mean = true});
  library.composite(
      "aten::cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) -> Tensor",
      covariance);
  library.composite("aten::corrcoef(Tensor self) -> Tensor", correlation);
});

}  // namespace
}  // namespace relight
