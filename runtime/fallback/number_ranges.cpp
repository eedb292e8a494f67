#include "runtime/fallback/number_ranges.h"

#include <cmath>
#include <limits>
#include <utility>

#include "ir/types/dtype_traits.h"
#include "ir/types/float8.h"

namespace relight {
namespace {

bool is_in_integer_range(const Scalar& number, DType dtype) {
  const int64_t lowest = lowest_integer(dtype);
  const uint64_t highest = highest_integer(dtype);
  if (!number.is_integral())
    return number.to_double() >= static_cast<double>(lowest) && number.to_double() <= static_cast<double>(highest);
  const int64_t value = number.to_int();
  if (value >= 0) return std::cmp_less_equal(value, highest);
  return is_unsigned(dtype) ? -static_cast<uint64_t>(value) <= highest : value >= lowest;
}

/// Whether a number that is not NaN lies between the ends of an 8-bit float.
bool is_in_float8_range(double number, DType dtype) {
  const Float8Format format = float8_format(dtype);
  if (number < 0 && format.is_exponent()) return false;
  return std::abs(number) <= largest_finite(dtype) || std::abs(number) == from_float8_bits(format.overflow, dtype);
}

bool is_in_range(const Scalar& number, DType dtype) {
  if (dtype == DType::Bool) return true;
  const Complex value = number.to_complex();
  if (value.imag() != 0 && !is_complex(dtype)) return false;
  if (is_integral(dtype)) return is_in_integer_range(number, dtype);
  if (is_float8(dtype)) return std::isnan(value.real()) || is_in_float8_range(value.real(), dtype);
  const auto fits = [&](double part) {
    return !std::isfinite(part) || std::abs(part) <= largest_finite(real_type(dtype));
  };
  return fits(value.real()) && fits(value.imag());
}

}  // namespace

void check_range(const Scalar& number, DType dtype) {
  const Scalar::Function fits = [](std::span<const Scalar> operands) -> Scalar {
    return is_in_range(operands[0], static_cast<DType>(operands[1].to_int()));
  };
  check(Scalar::computed(fits, {number, static_cast<int64_t>(dtype)}).to_bool(),
        "the number {} cannot be converted to {} without overflow", number, dtype);
}

void check_fill(const Scalar& number, DType dtype, Size count) {
  check_range(number, is_half_precision(dtype) && count == 1 ? DType::Double : dtype);
}

double largest_finite(DType dtype) {
  if (is_float8(dtype)) return from_float8_bits(float8_format(dtype).largest, dtype);
  switch (dtype) {
    case DType::Half: return 0x1.ffcp15;
    case DType::BFloat16: return 0x1.fep127;
    case DType::Float: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

}  // namespace relight
