#include <cmath>
#include <utility>

#include "ir/budget.h"
#include "runtime/dispatch/library.h"
#include "runtime/ops/pointwise/formulas.h"

/// The classical orthogonal polynomials.
namespace relight {
namespace {

/// The polynomial of this degree in a family that starts with 1 and `linear`, and goes on by `next(k, p[k], p[k - 1])`.
template <class Next>
double by_recurrence(double degree, double linear, Next next) {
  constexpr int64_t degrees_per_step = 256;
  const int64_t last = truncate(degree);
  if (last <= 0) return last == 0 ? 1 : 0;
  double previous = 1;
  double current = linear;
  for (int64_t k = 1; k < last && !std::isnan(current); ++k) {
    if (k % degrees_per_step == 0) checkpoint();
    previous = std::exchange(current, next(static_cast<double>(k), current, previous));
  }
  return current;
}

/// The four kinds differ only in their linear polynomial.
template <int Slope, int Intercept>
double chebyshev(double x, double degree) {
  return by_recurrence(degree, (Slope * x) + Intercept,
                       [x](double /*k*/, double p, double q) { return (2 * x * p) - q; });
}

double hermite_h(double x, double degree) {
  return by_recurrence(degree, 2 * x, [x](double k, double p, double q) { return (2 * x * p) - (2 * k * q); });
}

double hermite_he(double x, double degree) {
  return by_recurrence(degree, x, [x](double k, double p, double q) { return (x * p) - (k * q); });
}

double laguerre(double x, double degree) {
  return by_recurrence(degree, 1 - x,
                       [x](double k, double p, double q) { return ((((2 * k) + 1 - x) * p) - (k * q)) / (k + 1); });
}

double legendre(double x, double degree) {
  return by_recurrence(degree, x,
                       [x](double k, double p, double q) { return ((((2 * k) + 1) * x * p) - (k * q)) / (k + 1); });
}

void define(Library& library, std::string_view name, Expr (*formula)(Expr, Expr)) {
  library.pointwise({fmt::format("aten::special_{}(Tensor x, Tensor n) -> Tensor", name),
                     fmt::format("aten::special_{}.x_scalar(Scalar x, Tensor n) -> Tensor", name),
                     fmt::format("aten::special_{}.n_scalar(Tensor x, Scalar n) -> Tensor", name)},
                    Promotion::ToFloat, formula);
}

template <int Slope, int Intercept>
void define_chebyshev(Library& library, char kind) {
  define(library, fmt::format("chebyshev_polynomial_{}", kind), calling_binary<chebyshev<Slope, Intercept>>);
  define(library, fmt::format("shifted_chebyshev_polynomial_{}", kind),
         [](Expr x, Expr degree) { return calling_binary<chebyshev<Slope, Intercept>>((2 * x) - 1, degree); });
}

const Family family("polynomials", [](Library& library) {
  define_chebyshev<1, 0>(library, 't');
  define_chebyshev<2, 0>(library, 'u');
  define_chebyshev<2, -1>(library, 'v');
  define_chebyshev<2, 1>(library, 'w');
  define(library, "hermite_polynomial_h", calling_binary<hermite_h>);
  define(library, "hermite_polynomial_he", calling_binary<hermite_he>);
  define(library, "laguerre_polynomial_l", calling_binary<laguerre>);
  define(library, "legendre_polynomial_p", calling_binary<legendre>);
});

}  // namespace
}  // namespace relight
