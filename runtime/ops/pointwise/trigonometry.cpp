#include <numbers>

#include "runtime/autograd/backward.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

using enum Promotion;
using std::numbers::pi;

/// Defines a function by a formula that backends can compile but that holds only for real numbers, and by the
/// standard library's function for complex ones.
template <class OnComplex>
Definition define(Library& library, std::string_view name, Expr (*on_reals)(Expr), OnComplex on_complex) {
  return library.pointwise(unary(name), ToFloat, [=](Expr x) {
    return is_complex(x.dtype()) ? apply_to_complex(on_complex, x) : on_reals(x);
  });
}

/// `sqrt(1 - x * x)`, without cancellation near 1.
Expr other_leg(Expr x) { return sqrt((1 - x) * (1 + x)); }

Expr tan(Expr x) { return sin(x) / cos(x); }
Expr asin(Expr x) { return atan2(x, other_leg(x)); }
Expr acos(Expr x) { return atan2(other_leg(x), x); }
Expr atan(Expr x) { return atan2(x, 1); }
Expr sinh(Expr x) { return (expm1(x) - expm1(-x)) * 0.5; }
Expr cosh(Expr x) { return (exp(x) + exp(-x)) * 0.5; }
Expr atanh(Expr x) { return (log1p(x) - log1p(-x)) * 0.5; }

/// Beyond this, asinh and acosh are log(2x) to within rounding, and their usual formulas would soon overflow.
constexpr double large = 1e9;

Expr asinh(Expr x) {
  const Expr a = abs(x);
  return copysign(select(a > large, log(a) + std::numbers::ln2, log1p(a + (a * a / (1 + sqrt(1 + (a * a)))))), x);
}

/// The formula goes through `abs`, which has a kink at zero.
Tensor asinh_derivative(const Backward& backward) {
  return backward.gradient * rsqrt((backward.tensor(0) * backward.tensor(0)) + 1);
}

Expr acosh(Expr x) { return select(x > large, log(x) + std::numbers::ln2, log1p(x - 1 + (sqrt(x - 1) * sqrt(x + 1)))); }

const Family family("trigonometry", [](Library& library) {
  library.pointwise(unary("sin"), ToFloat, [](Expr x) { return sin(x); });
  library.pointwise(unary("cos"), ToFloat, [](Expr x) { return cos(x); });
  define(library, "tan", tan, [](Complex z) { return std::tan(z); }).derived_from_result().autocast(CastPolicy::Widen);
  define(library, "asin", asin, [](Complex z) { return std::asin(z); })
      .also("aten::arcsin")
      .autocast(CastPolicy::Widen);
  define(library, "acos", acos, [](Complex z) { return std::acos(z); })
      .also("aten::arccos")
      .autocast(CastPolicy::Widen);
  define(library, "atan", atan, [](Complex z) { return std::atan(z); }).also("aten::arctan");
  library.pointwise(of_two_tensors("atan2"), ToFloat, [](Expr y, Expr x) { return atan2(y, x); })
      .also("aten::arctan2")
      .autocast(CastPolicy::Widen);

  define(library, "sinh", sinh, [](Complex z) { return std::sinh(z); }).autocast(CastPolicy::Widen);
  define(library, "cosh", cosh, [](Complex z) { return std::cosh(z); }).autocast(CastPolicy::Widen);
  library.pointwise(unary("tanh"), ToFloat, [](Expr x) { return tanh(x); })
      .derived_from_result()
      .quantized(QuantizedForm::SignedUnitRange);
  define(library, "asinh", asinh, [](Complex z) { return std::asinh(z); })
      .derivative(asinh_derivative)
      .also("aten::arcsinh");
  define(library, "acosh", acosh, [](Complex z) { return std::acosh(z); }).also("aten::arccosh");
  define(library, "atanh", atanh, [](Complex z) { return std::atanh(z); }).also("aten::arctanh");

  library.pointwise(unary("sinc"), ToFloat, [](Expr x) { return select(x == 0, 1, sin(x * pi) / (x * pi)); })
      .also("aten::special_sinc");
  library.pointwise(unary("deg2rad"), ToFloat, [](Expr x) { return x * (pi / 180); });
  library.pointwise(unary("rad2deg"), ToFloat, [](Expr x) { return x * (180 / pi); });
});

}  // namespace
}  // namespace relight
