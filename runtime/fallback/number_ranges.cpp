#include "runtime/fallback/number_ranges.h"

#include <cmath>
#include <limits>

namespace relight {
namespace {

bool is_in_integer_range(const Scalar& number, DType dtype) {
  const bool is_unsigned = dtype == DType::Byte;
  const int64_t highest = is_unsigned ? UINT8_MAX : INT64_MAX >> (64 - (8 * size_of(dtype)));
  if (number.is_integral()) return number.to_int() >= -highest - (is_unsigned ? 0 : 1) && number.to_int() <= highest;
  const int64_t lowest = is_unsigned ? 0 : -highest - 1;
  return number.to_double() >= static_cast<double>(lowest) && number.to_double() <= static_cast<double>(highest);
}

bool is_in_range(const Scalar& number, DType dtype) {
  if (dtype == DType::Bool) return true;
  const Complex value = number.to_complex();
  if (value.imag() != 0 && !is_complex(dtype)) return false;
  if (is_integral(dtype)) return is_in_integer_range(number, dtype);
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
  switch (dtype) {
    case DType::Half: return 0x1.ffcp15;
    case DType::BFloat16: return 0x1.fep127;
    case DType::Float: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

}  // namespace relight
