#include <numbers>

#include "runtime/autograd/backward.h"
#include "runtime/fallback/number_ranges.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

using enum Promotion;

Expr clamp(Expr x, const Term& low, const Term& high) { return minimum(maximum(x, low), high); }

void check_hardtanh(const Tensor& self, double low, double high) {
  no_bools(self);
  check(self.dtype() != DType::Byte || std::min(low, high) > -1, "Byte tensors cannot have the bounds {} and {}", low,
        high);
}

void check_softshrink(const Tensor& self, double limit) {
  check(limit >= 0 && limit <= largest_finite(self.dtype()), "lambda must be from 0 to the largest {}, but is {}",
        self.dtype(), limit);
}

Expr hard_logistic(Expr x) { return clamp(x + 3, 0, 6) * (1.0 / 6); }

/// `x * tanh(softplus(x))`, which is a ratio of polynomials in `exp(x)`. From 20 on, the ratio rounds to 1.
Expr mish(Expr x) {
  const Expr e = exp(minimum(x, 20));
  const Expr growth = e * (e + 2);
  return x * (growth / (growth + 2));
}

Expr elu(Expr x, double alpha, double scale, double input_scale) {
  return select(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale));
}

Expr gelu(Expr x, const std::string& approximate) {
  if (approximate == "none") return x * 0.5 * (1 + erf(x * (std::numbers::sqrt2 / 2)));
  check(approximate == "tanh", "approximate must be 'none' or 'tanh', but is '{}'", approximate);
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * 0.5 * (1 + tanh(slope * (x + (0.044715 * x * x * x))));
}

Tensor prelu(const Tensor& self, const Tensor& weight) {
  check_same_dtype({self, weight});
  check(weight.dim() <= 1, "the slopes must be a number or a vector, but are {}", weight);
  Dims sizes(self.dim(), 1);
  if (weight.numel() != 1) {
    check(self.dim() > 1 && self.size(1) == weight.numel(), "there are {} slopes for the input {}", weight.numel(),
          self);
    sizes[1] = weight.numel();
  }
  return where(self > 0, self, self * reshape(weight, sizes));
}

const Family family("activations", [](Library& library) {
  library.pointwise("aten::relu(Tensor self) -> Tensor", Common, [](Expr x) { return maximum(x, 0); })
      .requiring(no_bools)
      .derived_from_result()
      .quantized(QuantizedForm::Steps);
  library.pointwise(binary("_add_relu", ", Scalar alpha=1"), Common,
                    [](Expr a, Expr b, Fitted alpha) { return maximum(a + (b * alpha), 0); });
  library.pointwise("aten::relu6(Tensor self) -> Tensor", Common, [](Expr x) { return clamp(x, 0, 6); })
      .requiring(no_bools)
      .quantized(QuantizedForm::RealsAndNumbers);
  library
      .pointwise("aten::hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor", Common,
                 [](Expr x, Fitted low, Fitted high) { return clamp(x, low, high); })
      .requiring(check_hardtanh)
      .quantized(QuantizedForm::RealsAndNumbers);
  library
      .pointwise("aten::threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor", Common,
                 [](Expr x, Coefficient threshold, Fitted value) { return select(x <= threshold, value, x); })
      .requiring(no_bools)
      .quantized(QuantizedForm::RealsAndNumbers);
  library
      .pointwise("aten::leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor", FloatOnly,
                 [](Expr x, Coefficient slope) { return select(x > 0, x, x * slope); })
      .quantized(QuantizedForm::Reals);
  library.composite("aten::prelu(Tensor self, Tensor weight) -> Tensor", prelu).autocast(CastPolicy::Reduce);

  library.pointwise("aten::elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor", FloatOnly,
                    elu);
  library.pointwise("aten::celu(Tensor self, Scalar alpha=1.0) -> Tensor", FloatOnly, [](Expr x, double alpha) {
    check(alpha != 0, "ZeroDivisionError: alpha cannot be 0");
    return elu(x, alpha, 1, 1 / alpha);
  });
  library.pointwise("aten::selu(Tensor self) -> Tensor", FloatOnly,
                    [](Expr x) { return elu(x, 1.6732632423543772, 1.0507009873554805, 1); });
  library.pointwise("aten::gelu(Tensor self, *, str approximate='none') -> Tensor", FloatOnly, gelu)
      .autocast(CastPolicy::Widen)
      .quantized(QuantizedForm::Reals);

  library.pointwise("aten::sigmoid(Tensor self) -> Tensor", ToFloat, logistic)
      .derived_from_result()
      .also("aten::special_expit")
      .quantized(QuantizedForm::UnitRange);
  library.pointwise("aten::silu(Tensor self) -> Tensor", FloatOnly, [](Expr x) { return x / (1 + exp(-x)); });
  library.pointwise("aten::mish(Tensor self) -> Tensor", FloatOnly, mish);
  library.pointwise("aten::hardsigmoid(Tensor self) -> Tensor", FloatOnly, hard_logistic)
      .quantized(QuantizedForm::UnitRange);
  library.pointwise("aten::hardswish(Tensor self) -> Tensor", FloatOnly, [](Expr x) { return x * hard_logistic(x); });
  library
      .pointwise("aten::log_sigmoid(Tensor self) -> Tensor", FloatOnly,
                 [](Expr x) { return minimum(x, 0) - log1p(exp(-abs(x))); })
      .laid_out(row_major)
      .derivative([](const Backward& backward) { return backward.gradient * sigmoid(backward.tensor(0) * -1); });
  library
      .pointwise("aten::softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor", FloatOnly,
                 [](Expr x, double beta, double threshold) {
                   // Past the threshold the curve is x to within rounding, and exp would soon overflow.
                   return select(x * beta > threshold, x, log1p(exp(x * beta)) / beta);
                 })
      .autocast(CastPolicy::Widen);
  library.pointwise("aten::hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor", FloatOnly,
                    [](Expr x, Fitted limit) { return select(abs(x) <= limit, 0, x); });
  library
      .pointwise("aten::softshrink(Tensor self, Scalar lambd=0.5) -> Tensor", FloatOnly,
                 [](Expr x, double limit) { return x - clamp(x, -limit, limit); })
      .requiring(check_softshrink);
  library.composite("aten::glu(Tensor self, int dim=-1) -> Tensor", [](const Tensor& self, int64_t dim) {
    check(self.size(dim) % 2 == 0, "dimension {} must have an even size, but has {}", dim, self.size(dim));
    const Tensors halves = chunk(self, 2, dim);
    return halves[0] * sigmoid(halves[1]);
  });
});

}  // namespace
}  // namespace relight
