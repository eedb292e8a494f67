#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ir/support/error.h"

namespace relight {

/// An element type. The values are those that archives use for `ScalarType`.
enum class DType : uint8_t {
  Byte = 0,
  Char = 1,
  Short = 2,
  Int = 3,
  Long = 4,
  Half = 5,
  Float = 6,
  Double = 7,
  ComplexHalf = 8,
  ComplexFloat = 9,
  ComplexDouble = 10,
  Bool = 11,
  BFloat16 = 15,
  Float8E5M2 = 23,
  Float8E4M3Fn = 24,
  Float8E5M2Fnuz = 25,
  Float8E4M3Fnuz = 26,
  UInt16 = 27,
  UInt32 = 28,
  UInt64 = 29,
  Float8E8M0Fnu = 44,
};

/// Kinds of number, each of which can hold the ones before it.
enum class Category : uint8_t { Bool, Integer, Floating, Complex };

struct DTypeInfo {
  DType dtype;
  std::string_view name;         ///< The name in IR text and in storage classes, such as `Float`.
  std::string_view python_name;  ///< The name in NumPy and PyTorch, such as `float32`.
  int size;
  Category category;
};

std::span<const DTypeInfo> all_dtypes();
const DTypeInfo& info(DType dtype);
/// Throws if `code` is a `ScalarType` that Relight lacks.
DType dtype_from_code(int64_t code);
std::optional<DType> dtype_from_name(std::string_view name);

inline std::string_view to_string(DType dtype) { return info(dtype).name; }
inline int64_t size_of(DType dtype) { return info(dtype).size; }
inline Category category(DType dtype) { return info(dtype).category; }
inline bool is_floating(DType dtype) { return category(dtype) == Category::Floating; }
inline bool is_complex(DType dtype) { return category(dtype) == Category::Complex; }
/// Whether `dtype` is an integer or bool.
inline bool is_integral(DType dtype) { return category(dtype) <= Category::Integer; }

/// The smallest type that holds both, by PyTorch's table.
DType promote_types(DType a, DType b);
/// The type in which arithmetic on `dtype` is done: Bool, Long, Float, Double or ComplexDouble.
DType compute_type(DType dtype);
/// The type of a complex number's parts; any other type as it is.
DType real_type(DType dtype);

/// The bits of a 16-bit float, rounded to nearest even, and back.
uint16_t half_bits(float value);
uint16_t bfloat16_bits(float value);
float from_half_bits(uint16_t bits);
float from_bfloat16_bits(uint16_t bits);

}  // namespace relight

RELIGHT_FORMATTABLE(relight::DType);
