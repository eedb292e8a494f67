#include "ir/types/dtype.h"

#include <array>
#include <bit>
#include <cmath>

namespace relight {
namespace {

constexpr std::array<DTypeInfo, 12> table{{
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
}};

constexpr auto by_code = [] {
  std::array<const DTypeInfo*, 16> rows{};
  for (const DTypeInfo& row : table) rows[static_cast<size_t>(row.dtype)] = &row;
  return rows;
}();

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
  if (category(a) < category(b)) std::swap(a, b);
  if (a == DType::ComplexFloat && b == DType::Double) return DType::ComplexDouble;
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
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::ComplexFloat ? DType::Float : DType::Double;
}

uint16_t half_bits(float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); }

float from_half_bits(uint16_t bits) { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

uint16_t bfloat16_bits(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

float from_bfloat16_bits(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace relight
