#include "backends/codegen/vector_math.h"

#include <cmath>
#include <initializer_list>
#include <numbers>

#include "backends/codegen/precise_math.h"

namespace relight::emit {
namespace {

constexpr int mantissa_bits = 23;
constexpr int exponent_bias = 127;
// ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e4p-1;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;

bool is_double(Val x) { return x.shape().element == Element::F64; }

/// Evaluates the polynomial by Horner's rule, from the highest power.
Val polynomial(Val x, std::initializer_list<double> coefficients) {
  Val sum = constant(x.shape(), *coefficients.begin());
  for (const double coefficient : std::span(coefficients).subspan(1)) sum = multiply_add(sum, x, coefficient);
  return sum;
}

Val power_of_two(Val exponent) { return bit_cast((exponent + exponent_bias) << mantissa_bits, Element::F32); }

/// `exp(x) = 2^exponent * (1 + excess)`.
struct Exponential {
  Val exponent;
  Val excess;
};

Exponential exponential(Val x) {
  // Adding this rounds to an integer and leaves it in the low bits. Unlike a conversion, that is defined for NaN.
  const Val shifter = constant(Element::F32, 0x1.8p23);
  const Val shifted = multiply_add(x, std::numbers::log2e, shifter);
  const Val n = shifted - shifter;
  const Val r = multiply_add(n, -ln2_low, multiply_add(n, -ln2_high, x));
  // A minimax fit of (exp(r) - 1 - r) / r^2, which leaves exp(r) - 1 with a relative error of 1e-08.
  const Val series = polynomial(r, {0.00138825219, 0.00836651926, 0.0416671998, 0.166665436, 0.499999982});
  return {bit_cast(shifted, Element::I32) - bit_cast(shifter, Element::I32), multiply_add(r * r, series, r)};
}

/// `exp(x) = scale * mantissa`, with a relative error of 3e-7. From -88 to -87.7 the scale is zero, and from 88.4 to
/// 89 infinity; `x` must not lie beyond.
struct QuickExponential {
  Val scale;
  Val mantissa;
};

QuickExponential quick_exponential(Val x) {
  const Val shifter = constant(Element::F32, 0x1.8p23 + exponent_bias);
  const Val shifted = multiply_add(x, std::numbers::log2e, shifter);
  const Val r = multiply_add(shifted - shifter, -std::numbers::ln2, x);
  return {bit_cast(bit_cast(shifted, Element::I32) << mantissa_bits, Element::F32),
          polynomial(r, {0.00829032035, 0.0418979553, 0.166676363, 0.499991493, 0.999999707, 1.0})};
}

/// An odd function that levels off at 1, from a minimax fit of `f(x) / x` in `x^2` that has passed 1 at `limit`.
Val saturating_ratio(Val x, double limit, std::initializer_list<double> above, std::initializer_list<double> below) {
  x = min(max(x, -limit), limit);
  const Val u = x * x;
  const Val numerator = x * polynomial(u, above);
  return min(max(numerator / polynomial(u, below), -1.0), 1.0);
}

/// The sine of `x` plus some quarter turns. `exact` is the same function, for what is too large to reduce here.
Val shifted_sine(Val x, int quarter_turns, Precise exact) {
  if (is_double(x)) return precise(exact, x);
  const Variable result(x);
  const auto reduce_and_sum = [&] {
    // x = n * pi / 2 + r, worked out in double, since r can be tiny beside x.
    const Val wide = convert(x, Element::F64);
    const Val n = intrinsic(Intrinsic::Round, wide * (2 / std::numbers::pi));
    const Val r = convert(multiply_add(n, -std::numbers::pi / 2, wide), Element::F32);
    const Val quadrant = convert(n, Element::I32) + quarter_turns;
    const Val u = r * r;
    const Val sine = r * polynomial(u, {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1.0});
    const Val cosine = polynomial(u, {-1.0 / 3628800, 1.0 / 40320, -1.0 / 720, 1.0 / 24, -1.0 / 2, 1.0});
    const Val magnitude = select(equal(quadrant & 1, 0), sine, cosine);
    const Val negated = -magnitude;
    result.set(select(equal(quadrant & 2, 0), magnitude, negated));
  };
  when(any(~(intrinsic(Intrinsic::Abs, x) < 0x1p20)), [&] { result.set(precise(exact, x)); }, reduce_and_sum);
  return result.get();
}

}  // namespace

Val sin(Val x) { return shifted_sine(x, 0, Precise::Sin); }

Val cos(Val x) { return shifted_sine(x, 1, Precise::Cos); }

Val atan2(Val y, Val x) {
  if (is_double(x)) return precise(Precise::Atan2, y, x);
  const Val run = intrinsic(Intrinsic::Abs, x);
  const Val rise = intrinsic(Intrinsic::Abs, y);
  const Val is_steep = run < rise;
  const Val smaller = select(is_steep, run, rise);
  const Val quotient = smaller / select(is_steep, rise, run);
  const Val on_diagonal = convert(run > 0.0, Element::F32);  // Two zeros or two infinities have no quotient.
  const Val slope = select(equal(run, rise), on_diagonal, quotient);
  // A minimax fit of (atan(t) - t) / t^3 up to 1, which leaves a relative error of 2e-08.
  const Val u = slope * slope;
  const Val series = polynomial(u, {0.00292068779, -0.0163679116, 0.0432118364, -0.0755221241, 0.106660039,
                                    -0.142110551, 0.199937728, -0.333331527});
  const Val in_octant = multiply_add(slope * u, series, slope);
  const Val in_quadrant = select(is_steep, (std::numbers::pi / 2) - in_octant, in_octant);
  const Val mirrored = std::numbers::pi - in_quadrant;
  return intrinsic(Intrinsic::CopySign, select(bit_cast(x, Element::I32) < 0, mirrored, in_quadrant), y);
}

Val exp(Val x) {
  if (is_double(x)) return precise(Precise::Exp, x);
  const Val vanishes = x < -104.0;  // Kept out of the arithmetic, where underflow is slow on some machines.
  const auto [exponent, excess] = exponential(select(vanishes, 0.0, min(x, 89.0)));
  const Val half = exponent >> 1;  // Two factors reach the denormals and infinity.
  const Val first = power_of_two(half);
  const Val scaled = multiply_add(excess, first, first);
  return select(vanishes, 0.0, scaled * power_of_two(exponent - half));
}

Val exp_of_negative(Val x) {
  if (is_double(x)) return exp(x);
  const auto [scale, mantissa] = quick_exponential(max(x, -88.0));
  return scale * mantissa;
}

Val one_plus_exp(Val x) {
  if (is_double(x)) return exp(x) + 1.0;
  const auto [scale, mantissa] = quick_exponential(min(max(x, -20.0), 89.0));
  return multiply_add(scale, mantissa, 1.0);
}

Val expm1(Val x) {
  if (is_double(x)) return precise(Precise::Expm1, x);
  const auto [exponent, excess] = exponential(min(max(x, -20.0), 89.0));
  const Val half_scale = power_of_two(exponent - 1);  // The whole could overflow where the result does not.
  return multiply_add(half_scale, excess, half_scale - 0.5) * 2.0;
}

Val log(Val x) {
  if (is_double(x)) return precise(Precise::Log, x);
  // x = 2^k * m, with m between the square roots of a half and of two.
  const Val is_denormal = x < 0x1p-126;
  const Val bits = bit_cast(select(is_denormal, x * 0x1p23, x), Element::I32);
  const Val exponent =
      (bits - bit_cast(constant(Element::F32, std::numbers::sqrt2 / 2), Element::I32)) >> mantissa_bits;
  const Val m = bit_cast(bits - (exponent << mantissa_bits), Element::F32);
  const Val k = convert(select(is_denormal, exponent - mantissa_bits, exponent), Element::F32);
  const Val below = m - 1.0;
  const Val s = below / (m + 1.0);
  const Val log_m = s * polynomial(s * s, {2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2.0});
  const Val result = multiply_add(k, ln2_high, multiply_add(k, ln2_low, log_m));
  const Val not_positive = select(equal(x, 0.0), constant(x.shape(), -HUGE_VAL), NAN);
  return select(x > 0.0, select(x < HUGE_VAL, result, x), not_positive);
}

Val log1p(Val x) {
  if (is_double(x)) return precise(Precise::Log1p, x);
  return log1p_from(log, x);
}

Val tanh(Val x) {
  if (is_double(x)) return precise(Precise::Tanh, x);
  return saturating_ratio(x, 12, {1.33842868e-08, 2.06358196e-05, 0.00349745752, 0.133826871, 1.0},
                          {7.79024754e-07, 0.000328851708, 0.0258843603, 0.467160084, 1.0});
}

Val erf(Val x) {
  if (is_double(x)) return precise(Precise::Erf, x);
  return saturating_ratio(x, 5, {2.05008628e-06, 0.000284883428, 0.00376563895, 0.0527487918, 0.190406951, 1.12837915},
                          {3.80917414e-05, 0.00116254123, 0.0149692605, 0.114109316, 0.502076507, 1.0});
}

}  // namespace relight::emit
