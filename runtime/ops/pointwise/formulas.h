#pragma once

#include <limits>

#include "ir/expr/expr.h"

/// What the formulas of several families share.
namespace relight {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// The parts of complex numbers are doubles.
Expr real_part(Expr z);
Expr imaginary_part(Expr z);
Expr complex_from(Expr real, Expr imaginary);

/// `abs`, but of a real type even if `x` is complex.
inline Expr magnitude(Expr x) { return is_complex(x.dtype()) ? real_part(abs(x)) : abs(x); }

inline Expr logistic(Expr x) { return 1 / (1 + exp(-x)); }

/// A formula that calls a C++ function of one real number.
template <double (*Function)(double)>
Expr calling(Expr x) {
  static constexpr ScalarFunction function{.on_reals = [](double a, double /*unused*/) { return Function(a); }};
  return apply(function, x);
}

/// A formula that calls a C++ function of two real numbers.
template <double (*Function)(double, double)>
Expr calling_binary(Expr a, Expr b) {
  static constexpr ScalarFunction function{.on_reals = Function};
  return apply(function, a, b);
}

/// Calls a lambda that captures nothing on the complex number `z`.
template <class Function>
Expr apply_to_complex(Function /*function*/, Expr z) {
  static constexpr ScalarFunction function{
      .on_complex = [](Complex a, Complex /*unused*/) { return Complex(Function()(a)); }};
  return apply(function, z);
}

}  // namespace relight
