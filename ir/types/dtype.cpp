#include "ir/types/dtype.h"

#include <array>
#include <bit>
#include <cmath>

#include "ir/types/dtype_traits.h"

namespace relight {
namespace {

constexpr auto table = std::to_array<DTypeInfo>({
    {DType::Byte, "Byte", "uint8", 1, Category::Integer},
    {DType::Char, "Char", "int8", 1, Category::Integer},
    {DType::Short, "Short", "int16", 2, Category::Integer},
    {DType::Int, "Int", "int32", 4, Category::Integer},
    {DType::Long, "Long", "int64", 8, Category::Integer},
    {DType::Half, "Half", "float16", 2, Category::Floating},
    {DType::Float, "Float", "float32", 4, Category::Floating},
    {DType::Double, "Double", "float64", 8, Category::Floating},
    {DType::ComplexFloat, "ComplexFloat", "complex64", 8, Category::Complex},
    {DType::ComplexDouble, "ComplexDouble", "complex128", 16, Category::Complex},
    {DType::Bool, "Bool", "bool", 1, Category::Bool},
    {DType::BFloat16, "BFloat16", "bfloat16", 2, Category::Floating},
    {DType::UInt16, "UInt16", "uint16", 2, Category::Integer},
    {DType::UInt32, "UInt32", "uint32", 4, Category::Integer},
    {DType::UInt64, "UInt64", "uint64", 8, Category::Integer},
    {DType::ComplexHalf, "ComplexHalf", "complex32", 4, Category::Complex},
    {DType::Float8E5M2, "Float8_e5m2", "float8_e5m2", 1, Category::Floating},
    {DType::Float8E4M3Fn, "Float8_e4m3fn", "float8_e4m3fn", 1, Category::Floating},
    {DType::Float8E5M2Fnuz, "Float8_e5m2fnuz", "float8_e5m2fnuz", 1, Category::Floating},
    {DType::Float8E4M3Fnuz, "Float8_e4m3fnuz", "float8_e4m3fnuz", 1, Category::Floating},
    {DType::Float8E8M0Fnu, "Float8_e8m0fnu", "float8_e8m0fnu", 1, Category::Floating},
});

constexpr auto by_code = [] {
  std::array<const DTypeInfo*, static_cast<size_t>(DType::Float8E8M0Fnu) + 1> rows{};
  for (const DTypeInfo& row : table) rows[static_cast<size_t>(row.dtype)] = &row;
  return rows;
}();

/// Whether PyTorch promotes `a` with the different type `b`. Its newer types mix with few others.
bool mixes_with(DType a, DType b) {
  const bool is_wide_unsigned = is_unsigned(a) && a != DType::Byte;
  return !is_float8(a) && (!is_wide_unsigned || is_floating(b));
}

}  // namespace

std::span<const DTypeInfo> all_dtypes() { return table; }

const DTypeInfo& info(DType dtype) { return *by_code[static_cast<size_t>(dtype)]; }

DType dtype_from_code(int64_t code) {
  if (code < 0 || code >= std::ssize(by_code) || !by_code[code]) {
    fail(ErrorKind::Unsupported, "the element type with code {} is not supported", code);
  }
  return static_cast<DType>(code);
}

std::optional<DType> dtype_from_name(std::string_view name) {
  for (const DTypeInfo& row : table) {
    if (row.name == name || row.python_name == name) return row.dtype;
  }
  return std::nullopt;
}

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  check(mixes_with(a, b) && mixes_with(b, a), "promotion of {} and {} is not supported; convert one of them first", a,
        b);
  if (category(a) < category(b)) std::swap(a, b);
  if (is_complex(a) && is_floating(b)) return complex_type(promote_types(real_type(a), b));
  if (category(a) != category(b)) return a;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  return is_floating(a) ? DType::Float : DType::Short;  // Half with BFloat16, or Byte with Char.
}

DType compute_type(DType dtype) {
  switch (category(dtype)) {
    case Category::Bool: return DType::Bool;
    case Category::Integer: return DType::Long;
    case Category::Floating: return dtype == DType::Double ? DType::Double : DType::Float;
    case Category::Complex: break;
  }
  return DType::ComplexDouble;
}

DType real_type(DType dtype) {
  switch (dtype) {
    case DType::ComplexHalf: return DType::Half;
    case DType::ComplexFloat: return DType::Float;
    case DType::ComplexDouble: return DType::Double;
    default: return dtype;
  }
}

DType complex_type(DType part) {
  check(!is_float8(part), "no complex type has parts of {}", part);
  if (part == DType::Half) return DType::ComplexHalf;
  return part == DType::Double ? DType::ComplexDouble : DType::ComplexFloat;
}

DType numpy_type(DType dtype) {
  if (dtype == DType::ComplexHalf) return DType::ComplexFloat;
  return dtype == DType::BFloat16 || is_float8(dtype) ? DType::Float : dtype;
}

void check_ordered_as_long(DType dtype) { check(dtype != DType::UInt64, "it is not defined for {} tensors", dtype); }

uint16_t half_bits(float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); }

float from_half_bits(uint16_t bits) { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

uint16_t bfloat16_bits(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

float from_bfloat16_bits(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace relight
