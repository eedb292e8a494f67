#include "backends/codegen/precise_math.h"

#include <array>
#include <cmath>
#include <numbers>

namespace relight::emit {
namespace {

using std::numbers::pi;

constexpr int mantissa_bits = 52;
constexpr int exponent_bias = 1023;
// ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e42feep-1;
constexpr double ln2_low = 0x1.a39ef35793c76p-33;
constexpr double largest_plain_angle = 0x1p40;
/// A quotient below this leaves an exact remainder in one step.
constexpr double largest_quotient = 0x1p40;

Val abs(Val x) { return intrinsic(Intrinsic::Abs, x); }
Val round(Val x) { return intrinsic(Intrinsic::Round, x); }
Val with_sign_of(Val sign, Val x) { return intrinsic(Intrinsic::CopySign, x, sign); }
Val has_sign_bit(Val x) { return bit_cast(x, Element::I64) < 0; }
Val is_finite(Val x) { return abs(x) < HUGE_VAL; }

Val power_of_two(Val exponent) { return bit_cast((exponent + exponent_bias) << mantissa_bits, Element::F64); }

/// The sum of `coefficient(n) * x^n` for `n` below `terms`.
Val series(Val x, int terms, const std::function<double(int)>& coefficient) {
  Val sum = coefficient(terms - 1);
  for (int n = terms - 2; n >= 0; --n) sum = multiply_add(sum, x, coefficient(n));
  return sum;
}

double inverse_factorial(int n) { return 1 / std::tgamma(n + 1); }

/// A number with more digits than a double has.
struct Wide {
  Val high;
  Val low;
};

Wide exact_product(Val a, Val b) {
  const Val high = a * b;
  return {high, exact_multiply_add(a, b, -high)};
}

/// `a` is zero, or not smaller than `b`.
Wide exact_sum(Val a, Val b) {
  const Val high = a + b;
  return {high, b - (high - a)};
}

/// `exp(x) = 2^exponent * (1 + excess)`.
struct Exponential {
  Val exponent;
  Val excess;
};

Exponential exponential(Wide x) {
  // Adding this rounds to an integer and leaves it in the low bits. Unlike a conversion, that is defined for NaN.
  const Val shifter = 0x1.8p52;
  const Val shifted = multiply_add(x.high, std::numbers::log2e, shifter);
  const Val n = shifted - shifter;
  const Val most = multiply_add(n, -ln2_high, x.high);
  const Val rest = multiply_add(n, -ln2_low, x.low);
  const Val r = most + rest;
  const Val tail = series(r, 13, [](int k) { return inverse_factorial(k + 2); });
  return {bit_cast(shifted, Element::I64) - bit_cast(shifter, Element::I64), most + multiply_add(r * r, tail, rest)};
}

Val exp(Wide x) {
  const Val low = select(abs(x.high) < 746.0, x.low, 0.0);
  const auto [exponent, excess] = exponential({min(max(x.high, -746.0), 710.0), low});
  const Val half = exponent >> 1;  // Two factors reach the denormals and infinity.
  const Val first = power_of_two(half);
  const Val scaled = multiply_add(excess, first, first);
  return scaled * power_of_two(exponent - half);
}

Val expm1(Val x) {
  const auto [exponent, excess] = exponential({min(max(x, -50.0), 710.0), 0.0});
  const Val half_scale = power_of_two(exponent - 1);  // The whole could overflow where the result does not.
  const Val result = multiply_add(half_scale, excess, half_scale - 0.5) * 2.0;
  return select(abs(x) < 0x1p-60, x, result);
}

/// Computes the logarithm of a positive and finite `x`.
Wide wide_log(Val x) {
  // x = 2^k * m, with m between the square roots of a half and of two.
  const Val is_denormal = x < 0x1p-1022;
  const Val bits = bit_cast(select(is_denormal, x * 0x1p52, x), Element::I64);
  const Val exponent = (bits - bit_cast(std::numbers::sqrt2 / 2, Element::I64)) >> mantissa_bits;
  const Val m = bit_cast(bits - (exponent << mantissa_bits), Element::F64);
  const Val k = convert(select(is_denormal, exponent - mantissa_bits, exponent), Element::F64);
  // log(m) = 2 * atanh(s), where s = (m - 1) / (m + 1).
  const Val below = m - 1.0;
  const Wide above = exact_sum(2.0, below);
  const Val s = below / above.high;
  const Val s_low = multiply_add(-s, above.low, exact_multiply_add(-s, above.high, below)) / above.high;
  const Val u = s * s;
  const Val cube = s * u;
  const Val tail = cube * series(u, 11, [](int n) { return 2.0 / ((2 * n) + 3); });
  const Wide leading = exact_sum(k * ln2_high, s * 2.0);
  return exact_sum(leading.high, multiply_add(k, ln2_low, multiply_add(s_low, 2.0, tail)) + leading.low);
}

Val log(Val x) {
  const Val result = wide_log(x).high;
  const Val not_positive = select(equal(x, 0.0), -HUGE_VAL, NAN);
  return select(x > 0.0, select(x < HUGE_VAL, result, x), not_positive);
}

Val log1p(Val x) { return log1p_from(log, x); }

Val tanh(Val x) {
  const Val excess = expm1(min(abs(x), 20.0) * 2.0);
  return with_sign_of(x, excess / (excess + 2.0));
}

/// Sums the series whose terms are all positive.
Val erf(Val x) {
  constexpr double saturation = 6;
  const Val z = min(abs(x), saturation);
  const Wide square = exact_product(z, z);
  const Variable term(z);
  const Variable sum(z);
  const Variable divisor(1.5);
  const auto still_counts = [&] {
    const Val last = term.get();
    return sum.get() * 0x1p-56 < last;
  };
  while_loop(still_counts, [&] {
    const Val by = divisor.get();
    const Val next = term.get() * square.high / by;
    term.set(next);
    sum.set(sum.get() + next);
    divisor.set(by + 1.0);
  });
  const Val weight = exp({-square.high, 0.0}) * (2 * std::numbers::inv_sqrtpi);
  const Val result = min(sum.get() * weight, 1.0);
  return with_sign_of(x, select(equal(z, saturation), 1.0, result));
}

/// `x` in quarter turns, less a whole number of turns, for an `x` of any size. It is right to about 1e-15.
Val quarter_turns_of(Val x) {
  // The digits of 2 / pi after the point.
  constexpr std::array<uint64_t, 22> digits{
      0xA2F9836E4E441, 0x529FC2757D1F5, 0x34DDC0DB62959, 0x93C439041FE51, 0x63ABDEBBC561B, 0x7246E3A424DD2,
      0xE006492EEA09D, 0x1921CFE1DEB1C, 0xB129A73EE8823, 0x5F52EBB4484E9, 0x9C7026B45F7E4, 0x13991D6398353,
      0x39F49C845F8BB, 0xDF9283B1FF897, 0xFFDE05980FEF2, 0xF118B5A0A6D1F, 0x6D367ECF27CB0, 0x9B74F463F669E,
      0x5FEA2D7527BAC, 0x7EBE5F17B3D07, 0x39F78A5292EA6, 0xBFB5FB11F8D5D};
  const auto within_turn = [](Val quarters) { return multiply_add(round(quarters * 0.25), -4.0, quarters); };
  Val quarters = 0.0;
  for (const uint64_t digit : digits) {
    x = x * 0x1p-52;
    const Wide part = exact_product(x, static_cast<double>(digit));
    for (const Val piece : {part.high, part.low}) quarters = within_turn(quarters + within_turn(piece));
  }
  return quarters;
}

/// The sine of `x` plus some quarter turns. A vector must hold nothing above `largest_plain_angle`.
Val shifted_sine(Val x, int quarter_turns) {
  // x = n * pi / 2 + r.
  const Val nearest = round(x * (2 / pi));
  Val rest = x;
  for (const double part : {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110})
    rest = exact_multiply_add(nearest, -part, rest);
  const Variable count(nearest);
  const Variable remainder(rest);
  const auto reduce_large = [&] {
    const Val quarters = quarter_turns_of(x);
    const Val whole = round(quarters);
    count.set(whole);
    remainder.set((quarters - whole) * (pi / 2));
  };
  if (x.lanes() == 1) when(abs(x) > largest_plain_angle, reduce_large);

  const Val n = count.get();
  const Val r = remainder.get();
  const Val quadrant = convert(select(is_finite(x), n, 0.0), Element::I64) + quarter_turns;
  const Val u = -(r * r);
  const Val sine = r * series(u, 9, [](int k) { return inverse_factorial((2 * k) + 1); });
  const Val cosine = series(u, 10, [](int k) { return inverse_factorial(2 * k); });
  const Val magnitude = select(equal(quadrant & 1, 0), sine, cosine);
  const Val negated = -magnitude;
  return select(equal(quadrant & 2, 0), magnitude, negated);
}

Val pow(Val x, Val y) {
  const Val base = abs(x);
  const Val is_ordinary = (base > 0.0) & is_finite(base);
  const Wide logarithm = wide_log(base);
  const Val extreme = select(equal(base, 0.0), -HUGE_VAL, base);
  const Wide product = exact_product(y, select(is_ordinary, logarithm.high, extreme));
  const Val power = exp({product.high, multiply_add(y, logarithm.low, product.low)});
  const Val magnitude = select(equal(base, 1.0), 1.0, power);

  const Val is_whole = equal(round(y), y);
  const Val is_odd = is_whole & ~equal(round(y * 0.5) * 2.0, y);
  const Val result = with_sign_of(select(is_odd, x, 1.0), magnitude);
  const Val is_complex = (x < 0.0) & is_ordinary & ~is_whole;
  return select(equal(y, 0.0), 1.0, select(is_complex, NAN, result));
}

Val atan2(Val y, Val x) {
  const Val across = abs(x);
  const Val up = abs(y);
  const Val is_steep = across < up;
  const Val smaller = select(is_steep, across, up);
  const Val ratio = smaller / select(is_steep, up, across);
  const Val diagonal = select(equal(up, 0.0), 0.0, 1.0);
  Val t = select(equal(across, up), diagonal, ratio);
  // Past tan(pi / 8), the angle is counted from the diagonal.
  const Val is_far = t > std::numbers::sqrt2 - 1;
  const Val below = t - 1.0;
  t = select(is_far, below / (t + 1.0), t);
  const Val near = t * series(-(t * t), 21, [](int n) { return 1.0 / ((2 * n) + 1); });
  Val angle = select(is_far, near + (pi / 4), near);
  angle = select(is_steep, (pi / 2) - angle, angle);
  const Val mirrored = pi - angle;
  return with_sign_of(y, select(has_sign_bit(x), mirrored, angle));
}

/// Both are not negative, and their quotient is at most `largest_quotient`.
Val remainder_step(Val x, Val divisor) {
  const Val left = exact_multiply_add(-intrinsic(Intrinsic::Trunc, x / divisor), divisor, x);
  const Val raised = left + divisor;
  return select(left < 0.0, raised, left);
}

/// Long division. A vector must need only one step, by a finite divisor.
Val remainder(Val x, Val y) {
  constexpr double step = largest_quotient;
  const Val divisor = abs(y);
  if (x.lanes() > 1) return with_sign_of(x, remainder_step(abs(x), divisor));
  const Val is_defined = is_finite(x) & (divisor > 0.0);
  const Variable rest(select(is_defined, abs(x), NAN));
  while_loop([&] { return divisor <= rest.get(); },
             [&] {
               const Val so_far = rest.get();
               const Variable multiple(divisor);
               while_loop([&] { return multiple.get() * step <= so_far; },
                          [&] { multiple.set(multiple.get() * step); });
               rest.set(remainder_step(so_far, multiple.get()));
             });
  return with_sign_of(x, rest.get());
}

Val emitted(Precise function, Val a, Val b) {
  switch (function) {
    case Precise::Exp: return exp({a, 0.0});
    case Precise::Expm1: return expm1(a);
    case Precise::Log: return log(a);
    case Precise::Log1p: return log1p(a);
    case Precise::Tanh: return tanh(a);
    case Precise::Erf: return erf(a);
    case Precise::Sin: return shifted_sine(a, 0);
    case Precise::Cos: return shifted_sine(a, 1);
    case Precise::Pow: return pow(a, b);
    case Precise::Atan2: return atan2(a, b);
    default: return remainder(a, b);
  }
}

Val called(Precise function, Val a, Val b) {
  switch (function) {
    case Precise::Exp: return intrinsic(Intrinsic::Exp, a);
    case Precise::Expm1: return library_function("expm1", a);
    case Precise::Log: return intrinsic(Intrinsic::Log, a);
    case Precise::Log1p: return library_function("log1p", a);
    case Precise::Tanh: return intrinsic(Intrinsic::Tanh, a);
    case Precise::Erf: return library_function("erf", a);
    case Precise::Sin: return intrinsic(Intrinsic::Sin, a);
    case Precise::Cos: return intrinsic(Intrinsic::Cos, a);
    case Precise::Pow: return intrinsic(Intrinsic::Pow, a, b);
    case Precise::Atan2: return intrinsic(Intrinsic::Atan2, a, b);
    default: return a % b;
  }
}

/// Whether whole vectors of this type are worth emitting on a CPU. The series for `erf` is no faster than the library,
/// which also gives whole powers of doubles exactly. Floats come here for a sine only if they are very large.
bool suits_vectors(Precise function, Element element) {
  if (function == Precise::Pow) return element == Element::F32;
  return function != Precise::Erf && (element == Element::F64 || function >= Precise::Atan2);
}

/// The lanes that the code for vectors cannot take, if there may be any.
std::optional<Val> hard_lanes(Precise function, Val a, Val b) {
  if (function == Precise::Sin || function == Precise::Cos) return abs(a) > largest_plain_angle;
  if (function != Precise::Remainder) return std::nullopt;
  return ~((abs(a) < abs(b) * largest_quotient) & is_finite(b));
}

}  // namespace

Val precise(Precise function, Val a, Val b) {
  const auto in_doubles = [&](Val x, Val y) {
    const Val first = convert(x, Element::F64);
    return convert(emitted(function, first, convert(y, Element::F64)), x.shape().element);
  };
  if (is_on_gpu()) return map_lanes(a, b, in_doubles);
  const int lanes = std::max(a.lanes(), b.lanes());
  if (lanes == 1 || !suits_vectors(function, a.shape().element)) return called(function, a, b);
  a = broadcast(a, lanes);
  b = broadcast(b, lanes);
  const std::optional<Val> is_hard = hard_lanes(function, a, b);
  if (!is_hard) return in_doubles(a, b);
  const Variable result(a);
  when(any(*is_hard), [&] { result.set(called(function, a, b)); }, [&] { result.set(in_doubles(a, b)); });
  return result.get();
}

Val log1p_from(Val (*log)(Val), Val x) {
  // The factor undoes the error of rounding 1 + x.
  const Val sum = x + 1.0;
  const Val logarithm = log(sum);
  const Val corrected = logarithm * (x / (sum - 1.0));
  const Val is_tiny = equal(sum, 1.0);
  return select(is_tiny | equal(x, HUGE_VAL), x, corrected);
}

}  // namespace relight::emit
