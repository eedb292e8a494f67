#include <cmath>
#include <numbers>

#include "runtime/ops/pointwise/formulas.h"
#include "runtime/ops/schemas.h"

/// Bessel functions of orders 0 and 1, and Airy's function.
namespace relight {
namespace {

using enum Promotion;
using std::numbers::pi;

/// From here on, Hankel's expansion is exact to rounding.
constexpr double asymptotic = 25;

/// Hankel's expansion in `1 / z`, which all Bessel functions share for large arguments.
template <class T>
T hankel_series(double order, T z) {
  T term = 1;
  T total = 1;
  for (int k = 1; k < asymptotic; ++k)
    total += term *= ((4 * order * order) - std::pow((2 * k) - 1, 2)) / (8.0 * k * z);
  return total;
}

/// Computes `exp(-abs(x)) * I(x)`.
template <int Order>
double scaled_i(double x) {
  if (x < 0) return Order == 0 ? scaled_i<Order>(-x) : -scaled_i<Order>(-x);
  if (x >= asymptotic) return hankel_series(Order, -x) / std::sqrt(2 * pi * x);
  double term = Order == 0 ? 1 : x / 2;
  double total = term;
  for (int k = 1; term > total * 1e-17; ++k) total += term *= x * x / (4 * k * (k + Order));
  return total * std::exp(-x);
}

template <int Order>
double bessel_i(double x) {
  return scaled_i<Order>(x) * std::exp(std::abs(x));
}

/// Computes `exp(x) * K(x)`.
double scaled_k_of_order(double order, double x) {
  if (!(x > 0)) return x == 0 ? infinity : not_a_number;
  if (x >= asymptotic) return hankel_series(order, x) * std::sqrt(pi / (2 * x));
  // The integrand of K falls off doubly exponentially, so the trapezoid rule converges at once.
  constexpr double step = 0.125;
  double total = 0.5;
  double term = 1;
  for (int k = 1; term > total * 1e-17; ++k) {
    total += term = std::exp(-x * (std::cosh(k * step) - 1)) * std::cosh(order * k * step);
  }
  return total * step;
}

template <int Order>
double scaled_k(double x) {
  return scaled_k_of_order(Order, x);
}

template <int Order>
double bessel_k(double x) {
  return scaled_k<Order>(x) * std::exp(-x);
}

double airy_ai(double x) {
  constexpr double third = 1.0 / 3;
  if (!std::isfinite(x)) return not_a_number;
  if (std::abs(x) < 1e-16) return 1 / (std::cbrt(9.0) * std::tgamma(2 * third));
  const double z = 2 * third * std::pow(std::abs(x), 1.5);
  if (x > 0) return std::sqrt(x / 3) / pi * scaled_k_of_order(third, z) * std::exp(-z);
  if (z >= asymptotic) {
    const Complex wave = std::exp(Complex(0, (pi / 4) - z)) * hankel_series(third, Complex(0, z));
    return wave.real() / std::sqrt(pi * std::sqrt(-x));
  }
  return std::sqrt(-x) / 2 * (std::cyl_bessel_j(third, z) - (std::cyl_neumann(third, z) / std::numbers::sqrt3));
}

const Family family("bessel", [](Library& library) {
  library.pointwise(unary("special_bessel_j0"), ToFloat, calling<j0>);
  library.pointwise(unary("special_bessel_j1"), ToFloat, calling<j1>);
  library.pointwise(unary("special_bessel_y0"), ToFloat, calling<y0>);
  library.pointwise(unary("special_bessel_y1"), ToFloat, calling<y1>);
  library.pointwise(unary("special_spherical_bessel_j0"), ToFloat,
                    [](Expr x) { return select(x == 0, 1, select(abs(x) == infinity, 0, sin(x) / x)); });

  library.pointwise(unary("i0"), ToFloat, calling<bessel_i<0>>)
      .also("aten::special_i0")
      .also("aten::special_modified_bessel_i0");
  library.pointwise(unary("special_i1"), ToFloat, calling<bessel_i<1>>).also("aten::special_modified_bessel_i1");
  library.pointwise(unary("special_i0e"), ToFloat, calling<scaled_i<0>>);
  library.pointwise(unary("special_i1e"), ToFloat, calling<scaled_i<1>>);
  library.pointwise(unary("special_modified_bessel_k0"), ToFloat, calling<bessel_k<0>>);
  library.pointwise(unary("special_modified_bessel_k1"), ToFloat, calling<bessel_k<1>>);
  library.pointwise(unary("special_scaled_modified_bessel_k0"), ToFloat, calling<scaled_k<0>>);
  library.pointwise(unary("special_scaled_modified_bessel_k1"), ToFloat, calling<scaled_k<1>>);
  library.pointwise(unary("special_airy_ai"), ToFloat, calling<airy_ai>);
});

}  // namespace
}  // namespace relight
