#include <cmath>
#include <numbers>

#include "ir/sizes/extents.h"
#include "runtime/autograd/backward.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/schemas.h"

/// The error function, the gamma function, and their relatives.
namespace relight {
namespace {

using enum Promotion;
using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

constexpr double epsilon = std::numeric_limits<double>::epsilon();

/// `exp(x * x) * erfc(x)`.
double scaled_erfc(double x) {
  if (x < 12) return std::exp(x * x) * std::erfc(x);
  double denominator = x;  // Laplace's continued fraction, from its far end.
  for (int k = 12; k > 0; --k) denominator = x + (k / (2 * denominator));
  return inv_sqrtpi / denominator;
}

/// `y` must lie in (0, 1]. Newton's method on the logarithm, which is concave, converges from above.
double inverse_erfc(double y) {
  double x = std::sqrt(-std::log(y));
  const double target = std::log(y);
  double step = infinity;
  for (int round = 0; round < 8 && std::abs(step) > 1e-9; ++round) {  // Each step doubles the digits.
    const double scaled = scaled_erfc(x);
    x += step = (std::log(scaled) - (x * x) - target) * scaled / (2 * inv_sqrtpi);
  }
  return x;
}

double inverse_erf(double y) {
  if (std::abs(y) == 1) return y * infinity;
  const double x = std::copysign(inverse_erfc(1 - std::abs(y)), y);
  // Near zero, the subtraction lost digits that one more step restores.
  return std::abs(y) < 0.5 ? x - ((std::erf(x) - y) * std::exp(x * x) / (2 * inv_sqrtpi)) : x;
}

double normal_quantile(double p) {
  if (p == 0 || p == 1) return (p - 0.5) * infinity;
  return p < 0.5 ? -sqrt2 * inverse_erfc(2 * p) : sqrt2 * inverse_erfc(2 * (1 - p));
}

double log_normal_cdf(double x) {
  const double t = x / sqrt2;
  return x < -1 ? std::log(scaled_erfc(-t) / 2) - (t * t) : std::log1p(-std::erfc(t) / 2);
}

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // std::lgamma writes a global.
}

/// The Bernoulli numbers B2, B4, and so on.
constexpr std::array bernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                               5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
/// From here on, the asymptotic series with those coefficients are exact to rounding.
constexpr double asymptotic = 16;

bool is_pole(double x) { return x <= 0 && x == std::floor(x); }

double digamma(double x) {
  if (x == 0) return std::copysign(infinity, -x);
  if (is_pole(x)) return not_a_number;
  if (x < 0) return digamma(1 - x) - (pi / std::tan(pi * (x - std::trunc(x))));
  if (x < asymptotic) return digamma(x + 1) - (1 / x);
  const double inverse_square = 1 / (x * x);
  double tail = 0;
  for (int k = std::ssize(bernoulli); k >= 1; --k) tail = (tail + (bernoulli[k - 1] / (2 * k))) * inverse_square;
  return std::log(x) - (0.5 / x) - tail;
}

/// Hurwitz's: the sum of `(q + k) ^ -s` over all natural `k`, with its tail by the Euler-Maclaurin formula.
double zeta(double s, double q) {
  if (s == 1) return infinity;
  if (s < 1) return not_a_number;
  if (is_pole(q)) return infinity;
  if (q < 0 && s != std::floor(s)) return not_a_number;
  if (q < -asymptotic) {  // The terms with a negative base are a difference of two such sums.
    const double fraction = q - std::floor(q);
    return zeta(s, fraction) + (std::pow(-1, s) * (zeta(s, 1 - fraction) - zeta(s, 1 - q)));
  }
  if (q < asymptotic) return std::pow(q, -s) + zeta(s, q + 1);
  const double first = std::pow(q, -s);
  double total = (std::pow(q, 1 - s) / (s - 1)) + (first / 2);
  double factor = first * s / (2 * q);
  for (int k = 1; k <= std::ssize(bernoulli) && first != 0; ++k) {
    total += bernoulli[k - 1] * factor;
    factor *= (s + (2 * k) - 1) * (s + (2 * k)) / (((2 * k) + 1) * ((2 * k) + 2) * q * q);
  }
  return total;
}

double polygamma_of(double order, double x) {
  if (order == 0) return digamma(x);
  if (order == 1 && x < 0.5) return std::pow(pi / std::sin(pi * x), 2) - zeta(2, 1 - x);
  return -std::pow(-1, order) * std::tgamma(order + 1) * zeta(order + 1, x);
}

Expr polygamma(int64_t order, Expr x) {
  check(order >= 0, "the order must not be negative, but is {}", order);
  return calling_binary<polygamma_of>(x.like(order), x);
}

Expr multivariate_log_gamma(Expr x, int64_t dimensions) {
  check(dimensions >= 1, "p must be at least 1, but is {}", dimensions);
  require_room<std::array<Complex, 1024>>(dimensions);  // What the interpreter's registers take for each term.
  const auto p = static_cast<double>(dimensions);
  Expr total = x.like(p * (p - 1) / 4 * std::log(pi));
  for (int64_t i = 0; i < dimensions; ++i) total = total + calling<log_gamma>(x - (static_cast<double>(i) / 2));
  return total;
}

/// Both expansions of the incomplete gamma function need about `sqrt(a)` terms.
constexpr int most_terms = 100'000;

double lower_gamma_series(double a, double x) {
  double term = 1 / a;
  double total = term;
  for (int k = 1; k < most_terms && term > total * epsilon; ++k) total += term *= x / (a + k);
  return total;
}

/// Legendre's continued fraction, by Lentz's method.
double upper_gamma_fraction(double a, double x) {
  double numerators = infinity;
  double denominators = 1 / (x + 1 - a);
  double value = denominators;
  for (int k = 1; k < most_terms; ++k) {
    const double top = k * (a - k);
    const double bottom = x + 1 - a + (2 * k);
    numerators = bottom + (top / numerators);
    denominators = 1 / (bottom + (top * denominators));
    value *= numerators * denominators;
    if (std::abs((numerators * denominators) - 1) <= 2 * epsilon) break;
  }
  return value;
}

/// The regularized incomplete gamma function, integrated above `x` or below it.
template <bool IsUpper>
double incomplete_gamma(double a, double x) {
  if (std::isnan(a + x) || a < 0 || x < 0 || (a == x && (a == 0 || a == infinity))) return not_a_number;
  if (a == 0 || x == infinity) return IsUpper ? 0 : 1;
  if (x == 0 || a == infinity) return IsUpper ? 1 : 0;
  if (a > 1e7) {  // Wilson and Hilferty: the cube root is normal, to within 1 / a.
    const double deviations = 3 * std::sqrt(a) * (std::cbrt(x / a) - 1 + (1 / (9 * a)));
    return std::erfc((IsUpper ? deviations : -deviations) / sqrt2) / 2;
  }
  const bool in_upper_tail = x > a + 1;
  const double scale = std::exp((a * std::log(x)) - x - log_gamma(a));
  const double tail = scale * (in_upper_tail ? upper_gamma_fraction(a, x) : lower_gamma_series(a, x));
  return in_upper_tail == IsUpper ? tail : 1 - tail;
}

/// The rule of a function of one tensor, from its `slope(x, y)` at an argument `x` with the value `y`.
Derivative with_slope(Tensor (*slope)(const Tensor& x, const Tensor& y)) {
  return [slope](const Backward& backward) {
    return backward.gradient * slope(backward.tensor(0), backward.results().to_tensor());
  };
}

void define_error_functions(Library& library) {
  library.pointwise(unary("erf"), ToFloat, [](Expr x) { return erf(x); }).also("aten::special_erf");
  library.pointwise(unary("erfc"), ToFloat, calling<std::erfc>)
      .derivative(
          with_slope([](const Tensor& x, const Tensor&) { return exp(x * x * -1) * (-2 * std::numbers::inv_sqrtpi); }))
      .also("aten::special_erfc");
  library.pointwise(unary("erfinv"), ToFloat, calling<inverse_erf>)
      .derivative(
          with_slope([](const Tensor&, const Tensor& y) { return exp(y * y) * (0.5 / std::numbers::inv_sqrtpi); }))
      .also("aten::special_erfinv")
      .autocast(CastPolicy::Widen);
  library.pointwise(unary("special_erfcx"), ToFloat, calling<scaled_erfc>)
      .derivative(
          with_slope([](const Tensor& x, const Tensor& y) { return ((x * y) - std::numbers::inv_sqrtpi) * 2; }));
  library.pointwise(unary("special_ndtr"), ToFloat, [](Expr x) { return (1 + erf(x * (sqrt2 / 2))) * 0.5; });
  library.pointwise(unary("special_ndtri"), ToFloat, calling<normal_quantile>)
      .derivative(with_slope(
          [](const Tensor&, const Tensor& y) { return exp(y * y * 0.5) * (sqrt2 / std::numbers::inv_sqrtpi); }));
  library.pointwise(unary("special_log_ndtr"), ToFloat, calling<log_normal_cdf>)
      .derivative(with_slope([](const Tensor& x, const Tensor& y) {
        return exp((x * x * -0.5) - y) * (std::numbers::inv_sqrtpi / sqrt2);
      }));
}

void define_gamma_functions(Library& library) {
  library.pointwise(unary("lgamma"), ToFloat, calling<log_gamma>)
      .derivative(with_slope([](const Tensor& x, const Tensor&) { return call<"aten::digamma">(x); }))
      .also("aten::special_gammaln");
  library.pointwise("aten::mvlgamma(Tensor self, int p) -> Tensor", ToFloat, multivariate_log_gamma)
      .requiring(no_bools)
      .laid_out(row_major)
      .also("aten::special_multigammaln");
  library.pointwise(unary("digamma"), ToFloat, calling<digamma>)
      .derivative(with_slope([](const Tensor& x, const Tensor&) { return call<"aten::polygamma">(1, x); }))
      .also("aten::special_digamma")
      .also("aten::special_psi");
  library.pointwise("aten::polygamma(int n, Tensor self) -> Tensor", ToFloat, polygamma)
      .derivative([](const Backward& backward) {
        return backward.gradient * call<"aten::polygamma">(backward[0].to_int() + 1, backward.tensor(1));
      })
      .also("aten::special_polygamma");
  library.composite("aten::polygamma_(Tensor(a!) self, int n) -> Tensor(a!)",
                    [](const Tensor& self, int64_t order) { return call<"aten::polygamma.out">(order, self, self); });
  library.pointwise(of_two_tensors("igamma"), FloatOnly, calling_binary<incomplete_gamma<false>>)
      .also("aten::special_gammainc");
  library.pointwise(of_two_tensors("igammac"), FloatOnly, calling_binary<incomplete_gamma<true>>)
      .also("aten::special_gammaincc");
  library.pointwise({"aten::special_zeta(Tensor self, Tensor other) -> Tensor",
                     "aten::special_zeta.other_scalar(Tensor self, Scalar other) -> Tensor",
                     "aten::special_zeta.self_scalar(Scalar self, Tensor other) -> Tensor"},
                    ToFloat, calling_binary<zeta>);
}

const Family family("special", [](Library& library) {
  define_error_functions(library);
  define_gamma_functions(library);
});

}  // namespace
}  // namespace relight
