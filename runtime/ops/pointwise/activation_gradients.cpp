#include <numbers>

#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"

/// The backward operators of activations. They are written out, since some get only the activation's result, and each
/// has its own choice of slope at a corner. A result is laid out like the operand that PyTorch looks at first.
namespace relight {
namespace {

using enum Promotion;

Expr conjugate(Expr z) {
  return is_complex(z.dtype()) ? cast(complex_from(real_part(z), -imaginary_part(z)), z.dtype()) : z;
}

Expr elu_backward(Expr gradient, double alpha, double scale, double input_scale, bool is_result, Expr x) {
  const Expr growth = is_result ? x + (alpha * scale) : exp(x * input_scale) * (alpha * scale);
  return select(x <= 0, gradient * input_scale * growth, gradient * scale);
}

Expr gelu_backward(Expr gradient, Expr x, const std::string& approximate) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  if (approximate == "none")
    return gradient * ((0.5 * (1 + erf(x * (1 / sqrt2)))) + (x * exp(x * x * -0.5) * (inv_sqrtpi / sqrt2)));
  check(approximate == "tanh", "approximate must be 'none' or 'tanh', but is '{}'", approximate);
  constexpr double cubic = 0.044715;
  const Expr curve = tanh(sqrt2 * inv_sqrtpi * (x + (cubic * x * x * x)));
  const Expr inner_slope = sqrt2 * inv_sqrtpi * (1 + (3 * cubic * x * x));
  return gradient * 0.5 * (1 + curve + (x * (1 - (curve * curve)) * inner_slope));
}

Expr mish_backward(Expr gradient, Expr x) {
  const Expr curve = tanh(log1p(exp(x)));
  return gradient * (curve + (x * logistic(x) * (1 - (curve * curve))));
}

Expr logit_backward(Expr gradient, Expr x, std::optional<double> eps) {
  const bool is_clamped = eps >= 0;
  const double margin = is_clamped ? *eps : 0;
  return select((x < margin) | (x > 1 - margin), is_clamped ? 0 : not_a_number, gradient / (x * (1 - x)));
}

Tensor leaky_relu_backward(const Tensor& gradient, const Tensor& self, double slope, bool is_result) {
  check(!is_result || slope >= 0, "with a negative slope, the result does not tell the sign of the input");
  return where(self > 0, gradient, gradient * slope);
}

Tensor rrelu_backward(const Tensor& gradient, const Tensor& self, const Tensor& slopes, double lower, double upper,
                      bool is_training, bool is_result) {
  return is_training ? slopes * gradient : leaky_relu_backward(gradient, self, (lower + upper) / 2, is_result);
}

Tensor glu_backward(const Tensor& gradient, const Tensor& self, int64_t dim) {
  check(self.size(dim) % 2 == 0, "dimension {} must have an even size, but has {}", dim, self.size(dim));
  const Tensors halves = split(widen(self), Dims(2, self.size(dim) / 2), dim);
  const Tensor gate = sigmoid(halves[1]);
  const Tensor passed = gate * expand(gradient, gate.sizes());
  return packed(cast(cat({passed, passed * (1 - gate) * halves[0]}, dim), self.dtype()));
}

void define_formulas(Library& library) {
  const auto schema = [](std::string_view name, std::string_view rest) {
    return fmt::format("aten::{}_backward(Tensor grad_output, {}) -> Tensor", name, rest);
  };
  library.pointwise(schema("sigmoid", "Tensor output"), FloatOnly,
                    [](Expr gradient, Expr y) { return gradient * conjugate((1 - y) * y); });
  library.pointwise(schema("tanh", "Tensor output"), FloatOnly,
                    [](Expr gradient, Expr y) { return gradient * conjugate(1 - (y * y)); });
  library.pointwise(schema("silu", "Tensor self"), FloatOnly, [](Expr gradient, Expr x) {
    const Expr gate = logistic(x);
    return gradient * gate * (1 + (x * (1 - gate)));
  });
  library.pointwise(schema("mish", "Tensor self"), FloatOnly, mish_backward);
  library.pointwise(schema("gelu", "Tensor self, *, str approximate='none'"), FloatOnly, gelu_backward);
  library.pointwise(
      schema("elu", "Scalar alpha, Scalar scale, Scalar input_scale, bool is_result, Tensor self_or_result"), FloatOnly,
      elu_backward);
  library.pointwise(schema("softplus", "Tensor self, Scalar beta, Scalar threshold"), FloatOnly,
                    [](Expr gradient, Expr x, double beta, double threshold) {
                      return select(x * beta > threshold, gradient, gradient * logistic(x * beta));
                    });
  library.pointwise(schema("logit", "Tensor self, float? eps=None"), FloatOnly, logit_backward);
  library.pointwise(
      schema("hardtanh", "Tensor self, Scalar min_val, Scalar max_val"), FloatOnly,
      [](Expr gradient, Expr x, double low, double high) { return select((x <= low) | (x >= high), 0, gradient); });
  library.pointwise(schema("hardsigmoid", "Tensor self"), FloatOnly,
                    [](Expr gradient, Expr x) { return select(abs(x) < 3, gradient * (1.0 / 6), 0); });
  library.pointwise(schema("hardswish", "Tensor self"), FloatOnly, [](Expr gradient, Expr x) {
    return select(x <= -3, 0, select(x < 3, gradient * ((x / 3) + 0.5), gradient));
  });
  library.pointwise({"aten::hardshrink_backward(Tensor grad_out, Tensor self, Scalar lambd) -> Tensor",
                     "aten::softshrink_backward(Tensor grad_output, Tensor self, Scalar lambd) -> Tensor"},
                    FloatOnly,
                    [](Expr gradient, Expr x, double limit) { return select(abs(x) <= limit, 0, gradient); });
}

/// The forward operators that return what their backward ones need, or that take their operands ready to broadcast.
void define_pairs(Library& library) {
  library.composite("aten::log_sigmoid_forward(Tensor self) -> (Tensor output, Tensor buffer)", [](const Tensor& self) {
    return std::pair(packed(call<"aten::log_sigmoid">(self)), packed(exp(0 - call<"aten::abs">(self))));
  });
  library.composite("aten::log_sigmoid_backward(Tensor grad_output, Tensor self, Tensor buffer) -> Tensor",
                    [](const Tensor& gradient, const Tensor& self) {
                      return cast(gradient * sigmoid(0 - widen(self)), gradient.dtype());
                    });
  library.composite("aten::_prelu_kernel(Tensor self, Tensor weight) -> Tensor",
                    [](const Tensor& self, const Tensor& slopes) { return where(self > 0, self, self * slopes); });
  library.composite("aten::_prelu_kernel_backward(Tensor grad_output, Tensor self, Tensor weight) -> (Tensor, Tensor)",
                    [](const Tensor& gradient, const Tensor& self, const Tensor& slopes) {
                      const Tensor is_positive = self > 0;
                      return std::pair(where(is_positive, gradient, slopes * gradient),
                                       where(is_positive, 0, self * gradient));
                    });
}

const Family family("activation_gradients", [](Library& library) {
  define_formulas(library);
  define_pairs(library);
  library.composite("aten::threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor",
                    [](const Tensor& gradient, const Tensor& self, const Scalar& threshold) {
                      return where(self <= threshold, 0, gradient);
                    });
  library.composite(
      "aten::leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope, bool self_is_result) -> "
      "Tensor",
      leaky_relu_backward);
  library.composite(
      "aten::rrelu_with_noise_backward(Tensor grad_output, Tensor self, Tensor noise, Scalar lower, Scalar upper, bool "
      "training, bool self_is_result) -> Tensor",
      rrelu_backward);
  library.composite("aten::glu_backward(Tensor grad_output, Tensor self, int dim) -> Tensor", glu_backward);
  library.composite("aten::native_dropout_backward(Tensor grad_output, Tensor mask, float scale) -> Tensor",
                    [](const Tensor& gradient, const Tensor& mask, double scale) { return gradient * mask * scale; });
});

}  // namespace
}  // namespace relight
