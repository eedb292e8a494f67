#pragma once

#include <bit>
#include <cstdint>

#include "ir/types/dtype.h"

/// The 8-bit floats. Their conversions are written once, for C++ and for generated code.
namespace relight {

struct Float8Format {
  /// Whether the codes are bare exponents, without a sign or a zero.
  constexpr bool is_exponent() const { return mantissa_bits == 0; }
  /// If not, the code that it would have is the only NaN.
  constexpr bool has_negative_zero() const { return nan != sign_bit; }
  /// The bits of a float whose exponent is that of this format's smallest normal number.
  constexpr int32_t least_normal() const { return (128 - bias) << 23; }

  static constexpr int32_t sign_bit = 0x80;

  int32_t mantissa_bits;
  int32_t bias;
  int32_t largest;   ///< The code of the largest finite number.
  int32_t overflow;  ///< The code of what lies beyond that: infinity, NaN or `largest` itself.
  int32_t nan;
};

/// `dtype` must be an 8-bit float.
constexpr Float8Format float8_format(DType dtype) {
  switch (dtype) {
    case DType::Float8E5M2: return {.mantissa_bits = 2, .bias = 15, .largest = 0x7B, .overflow = 0x7C, .nan = 0x7F};
    case DType::Float8E4M3Fn: return {.mantissa_bits = 3, .bias = 7, .largest = 0x7E, .overflow = 0x7E, .nan = 0x7F};
    case DType::Float8E5M2Fnuz: return {.mantissa_bits = 2, .bias = 16, .largest = 0x7F, .overflow = 0x80, .nan = 0x80};
    case DType::Float8E4M3Fnuz: return {.mantissa_bits = 3, .bias = 8, .largest = 0x7F, .overflow = 0x80, .nan = 0x80};
    default: return {.mantissa_bits = 0, .bias = 127, .largest = 0xFE, .overflow = 0xFF, .nan = 0xFF};
  }
}

/// Converts between codes and the bits of floats, both of which are 32-bit `Word`s. Besides the operators of C++, it
/// uses only what `Machine` supplies: `select`, `equal`, and `add_floats`, which takes and gives bits.
template <class Machine>
class Float8Codec : Machine {
 public:
  using Word = Machine::Word;

  constexpr explicit Float8Codec(DType dtype) : format_(float8_format(dtype)) {}

  /// It is exact.
  Word decode(Word code) const {
    if (format_.is_exponent())
      return select(equal(code, format_.nan), quiet_nan, select(equal(code, 0), half_a_step, code << 23));
    const Word magnitude = code & 0x7F;
    const Word aligned = magnitude << (23 - format_.mantissa_bits);
    // A subnormal number is read as if it had a leading one, which is then taken away.
    const Word subnormal = add_floats(aligned + format_.least_normal(), format_.least_normal() | INT32_MIN);
    const Word finite = select(aligned < step, subnormal, aligned + (format_.least_normal() - step));
    const Word sign = (code >> 7) << 31;
    if (!format_.has_negative_zero()) return select(equal(code, format_.nan), quiet_nan, finite | sign);
    const Word number = select(magnitude > format_.largest, infinity, finite);
    return select(magnitude > format_.overflow, quiet_nan, number) | sign;
  }

  /// It rounds to nearest, and to even on a tie. A bare exponent rounds a tie up, and drops the sign.
  Word encode(Word bits) const {
    const Word magnitude = bits & INT32_MAX;
    const Word bounded = select(magnitude < infinity, magnitude, infinity);
    if (format_.is_exponent()) return select(bounded > half_a_step, (bounded + half_a_step) >> 23, 0);
    const int32_t dropped = 23 - format_.mantissa_bits;
    // The last place of this float is that of the subnormal numbers, so adding it rounds them.
    const int32_t rounder = format_.least_normal() + (dropped << 23);
    const Word subnormal = add_floats(bounded, rounder) - rounder;
    const Word rebiased = bounded - (format_.least_normal() - step);
    const Word normal = (rebiased + ((1 << (dropped - 1)) - 1) + ((bounded >> dropped) & 1)) >> dropped;
    const Word rounded = select(bounded < format_.least_normal(), subnormal, normal);
    const Word code =
        select(magnitude > infinity, format_.nan, select(rounded > format_.largest, format_.overflow, rounded));
    const Word with_sign = code | ((bits >> 24) & Float8Format::sign_bit);
    return format_.has_negative_zero() ? with_sign : select(equal(code, 0), code, with_sign);
  }

 private:
  using Machine::add_floats;
  using Machine::equal;
  using Machine::select;

  static constexpr int32_t step = 1 << 23;  ///< It adds one to the exponent of a float.
  static constexpr int32_t half_a_step = step / 2;
  static constexpr int32_t infinity = 0xFF * step;
  static constexpr int32_t quiet_nan = infinity + half_a_step;

  Float8Format format_;
};

/// The `Machine` that is C++ itself.
struct HostWords {
  using Word = int32_t;
  static Word select(bool condition, Word if_true, Word if_false) { return condition ? if_true : if_false; }
  static bool equal(Word a, Word b) { return a == b; }
  static Word add_floats(Word a, Word b) {
    return std::bit_cast<Word>(std::bit_cast<float>(a) + std::bit_cast<float>(b));
  }
};

inline uint8_t float8_bits(float value, DType dtype) {
  return static_cast<uint8_t>(Float8Codec<HostWords>(dtype).encode(std::bit_cast<int32_t>(value)));
}

inline float from_float8_bits(uint8_t bits, DType dtype) {
  return std::bit_cast<float>(Float8Codec<HostWords>(dtype).decode(bits));
}

}  // namespace relight
