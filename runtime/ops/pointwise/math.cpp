#include <cmath>
#include <numbers>

#include "runtime/autograd/backward.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

using enum Promotion;

Expr sign(Expr x) { return x.dtype() == DType::Bool ? x : cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()); }

Expr round_to_decimals(Expr x, int64_t decimals) {
  if (decimals == 0) return round(x);
  check(is_floating(x.dtype()), "only floating-point tensors can be rounded to decimals");
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals < 0 ? round(x / scale) * scale : round(x * scale) / scale;
}

/// Models take the floor of these logarithms, so powers of the base must come out exact. For a float, dividing in
/// double precision achieves that.
template <double (*Exact)(double)>
Expr logarithm(Expr x, double base) {
  if (x.dtype() == DType::Double) return calling<Exact>(x);
  return log(cast(x, promote_types(x.dtype(), DType::Double))) / std::log(base);
}

template <int Base>
Tensor logarithm_derivative(const Backward& backward) {
  return backward.gradient / (backward.tensor(0) * std::log(Base));
}

Expr log_add_exp(Expr a, Expr b) {
  if (is_complex(a.dtype())) {
    const Expr larger = select(real_part(a) < real_part(b), b, a);
    return larger + log(exp(a - larger) + exp(b - larger));
  }
  // Equal infinities have no difference.
  return maximum(a, b) + log1p(exp(select(a == b, 0, -abs(a - b))));
}

Expr logit(Expr x, std::optional<double> eps) {
  if (eps && *eps >= 0) x = select(x < *eps, *eps, minimum(x, 1 - x.like(*eps)));
  return log(x / (1 - x));
}

/// `x * logarithm`, where zero times an infinity is zero.
Expr times_logarithm(Expr x, Expr y, Expr logarithm) { return select((x == 0) & ~isnan(y), 0, x * logarithm); }

/// A whole exponent scales exactly, even if its power of two is out of range.
Tensor ldexp(const Tensor& self, const Tensor& exponent) {
  const auto power = [](const Tensor& of) { return call<"aten::pow.Scalar">(2.0, of); };
  if (!is_floating(self.dtype()) || !is_integral(exponent.dtype())) {
    const DType dtype = result_type(std::array<IValue, 3>{self, exponent, 1.0});
    return self * power(cast(exponent, dtype));
  }
  constexpr int saturating = 2200;  // Takes any double to zero or to infinity.
  const Tensor whole = call<"aten::clamp">(cast(exponent, DType::Double), -saturating, saturating);
  const Tensor third = call<"aten::trunc">(whole / 3);
  return cast(cast(self, DType::Double) * power(whole - (third * 2)) * power(third) * power(third), self.dtype());
}

void define_signs_and_rounding(Library& library) {
  library.pointwise(unary("neg"), Common, [](Expr x) { return -x; }).requiring(no_bools).also("aten::negative");
  library.pointwise(unary("abs"), ToReal, [](Expr x) { return abs(x); }).requiring(no_bools).also("aten::absolute");
  library.pointwise(unary("sign"), Common, sign);
  library.pointwise(unary("sgn"), Common,
                    [](Expr x) { return is_complex(x.dtype()) ? select(x == 0, 0, x / abs(x)) : sign(x); });
  library.pointwise(binary("copysign"), ToFloat, [](Expr a, Expr b) { return copysign(a, b); });
  library
      .pointwise("aten::heaviside(Tensor self, Tensor values) -> Tensor", Common,
                 [](Expr x, Expr at_zero) { return select(x == 0, at_zero, cast(x > 0, x.dtype())); })
      .requiring([](const Tensor& self, const Tensor& values) { check_same_dtype({self, values}); });

  library.pointwise(unary("floor"), Common, [](Expr x) { return floor(x); }).requiring(no_bools);
  library.pointwise(unary("ceil"), Common, [](Expr x) { return ceil(x); }).requiring(no_bools);
  library.pointwise(unary("trunc"), Common, [](Expr x) { return trunc(x); }).requiring(no_bools).also("aten::fix");
  library.pointwise(unary("frac"), FloatOnly, [](Expr x) { return x - trunc(x); });
  library.pointwise(unary("round"), Common, [](Expr x) { return round(x); }).requiring(no_bools);
  library.pointwise({"aten::round.decimals(Tensor self, *, int decimals) -> Tensor",
                     "aten::special_round(Tensor self, *, int decimals=0) -> Tensor"},
                    Common, round_to_decimals);
}

void define_powers(Library& library) {
  library.pointwise(unary("reciprocal"), ToFloat, [](Expr x) { return 1 / x; })
      .derived_from_result()
      .autocast(CastPolicy::Widen);
  library.pointwise(unary("sqrt"), ToFloat, [](Expr x) { return sqrt(x); }).derived_from_result();
  library.pointwise(unary("rsqrt"), ToFloat, [](Expr x) { return 1 / sqrt(x); })
      .derived_from_result()
      .autocast(CastPolicy::Widen);
  library.pointwise(of_two_tensors("hypot"), FloatOnly, calling_binary<std::hypot>)
      .derivative([](const Backward& backward) {
        return backward.gradient * backward.tensor(backward.operand) / backward.results().to_tensor();
      });
  library.pointwise(unary("exp"), ToFloat, [](Expr x) { return exp(x); })
      .derived_from_result()
      .autocast(CastPolicy::Widen);
  library.pointwise(unary("exp2"), ToFloat, [](Expr x) { return pow(2, x); })
      .derived_from_result()
      .also("aten::special_exp2");
  library.pointwise(unary("expm1"), ToFloat, [](Expr x) { return is_complex(x.dtype()) ? exp(x) - 1 : expm1(x); })
      .derived_from_result()
      .also("aten::special_expm1")
      .autocast(CastPolicy::Widen);
  library.composite("aten::ldexp.Tensor(Tensor self, Tensor other) -> Tensor", ldexp).in_place();
}

void define_logarithms(Library& library) {
  library.pointwise(unary("log"), ToFloat, [](Expr x) { return log(x); }).autocast(CastPolicy::Widen);
  library.pointwise(unary("log2"), ToFloat, [](Expr x) { return logarithm<std::log2>(x, 2); })
      .derivative(logarithm_derivative<2>)
      .autocast(CastPolicy::Widen);
  library.pointwise(unary("log10"), ToFloat, [](Expr x) { return logarithm<std::log10>(x, 10); })
      .derivative(logarithm_derivative<10>)
      .autocast(CastPolicy::Widen);
  library.pointwise(unary("log1p"), ToFloat, [](Expr x) { return is_complex(x.dtype()) ? log(1 + x) : log1p(x); })
      .also("aten::special_log1p")
      .autocast(CastPolicy::Widen);
  library.pointwise(of_two_tensors("logaddexp"), FloatOnly, log_add_exp);
  library.pointwise(of_two_tensors("logaddexp2"), FloatOnly, [](Expr a, Expr b) {
    return maximum(a, b) + (log1p(pow(2, select(a == b, 0, -abs(a - b)))) * std::numbers::log2e);
  });
  library.pointwise("aten::logit(Tensor self, float? eps=None) -> Tensor", ToFloat, logit).also("aten::special_logit");
  library
      .pointwise({"aten::xlogy.Tensor(Tensor self, Tensor other) -> Tensor",
                  "aten::xlogy.Scalar_Other(Tensor self, Scalar other) -> Tensor",
                  "aten::xlogy.Scalar_Self(Scalar self, Tensor other) -> Tensor"},
                 ToFloat, [](Expr x, Expr y) { return times_logarithm(x, y, log(y)); })
      .also("aten::special_xlogy");
  library.pointwise({"aten::special_xlog1py(Tensor self, Tensor other) -> Tensor",
                     "aten::special_xlog1py.other_scalar(Tensor self, Scalar other) -> Tensor",
                     "aten::special_xlog1py.self_scalar(Scalar self, Tensor other) -> Tensor"},
                    ToFloat, [](Expr x, Expr y) { return times_logarithm(x, y, log1p(y)); });
  library.pointwise(unary("special_entr"), ToFloat,
                    [](Expr x) { return select(x < 0, -infinity, times_logarithm(-x, x, log(x))); });
}

const Family family("math", [](Library& library) {
  define_signs_and_rounding(library);
  define_powers(library);
  define_logarithms(library);
});

}  // namespace
}  // namespace relight
