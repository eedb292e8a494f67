#pragma once

#include "runtime/ops/linalg/matrix_bundle.h"

/// Householder reflectors in LAPACK's form, `1 - tau v v*`. The first element of `v` is 1, and is not stored.
namespace relight::matrices {

/// The Euclidean length of one lane of `x`, given the sum of its squares, which may have left the range of a double.
template <class Number>
double length_of_lane(const Number* x, int64_t count, int index, double squares) {
  constexpr double least_exact = 1e-280;
  if (squares >= least_exact && std::isfinite(squares)) return std::sqrt(squares);
  double length = 0;
  for (int64_t k = 0; k < count; ++k) length = std::hypot(length, std::abs(lane(x[k], index)));
  return length;
}

/// Finds the reflector whose adjoint leaves of `x` only a real first element. Writes that element, and then the rest of
/// `v`, over `x`. Returns `tau`.
template <class Number>
Number make_reflector(Number* x, int64_t count) {
  const Number squares = dot(x, x, count);
  Number tau(0.0);
  Number divisor(1.0);
  for (int i = 0; i < lane_count<Number>; ++i) {
    auto& first = lane(x[0], i);
    const auto is_zero = [&](const Number& number) { return lane(number, i) == 0.0; };
    if (std::imag(first) == 0 && std::all_of(x + 1, x + count, is_zero)) continue;
    const double length = length_of_lane(x, count, i, std::real(lane(squares, i)));
    const double image = std::real(first) >= 0 ? -length : length;
    lane(tau, i) = (image - first) / image;
    lane(divisor, i) = first - image;
    first = image;
  }
  for (int64_t k = 1; k < count; ++k) x[k] /= divisor;
  return tau;
}

/// Multiplies `x` by a reflector. For its adjoint, pass the conjugate of `tau`.
template <class Number>
void reflect(const Number* v, const Number& tau, Number* x, int64_t count) {
  const Number along = tau * (x[0] + dot(x + 1, v + 1, count - 1));
  x[0] -= along;
  subtract_multiple(x + 1, along, v + 1, count - 1);
}

}  // namespace relight::matrices
