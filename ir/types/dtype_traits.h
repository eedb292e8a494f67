#pragma once

#include "ir/types/dtype.h"

/// The families of element types that a category and a size do not tell apart.
namespace relight {

/// Whether `dtype` is an integer type without negative numbers.
constexpr bool is_unsigned(DType dtype) {
  return dtype == DType::Byte || dtype == DType::UInt16 || dtype == DType::UInt32 || dtype == DType::UInt64;
}

inline bool is_float8(DType dtype) { return is_floating(dtype) && size_of(dtype) == 1; }

/// The least value of an integer type.
inline int64_t lowest_integer(DType dtype) { return is_unsigned(dtype) ? 0 : INT64_MIN >> (64 - (8 * size_of(dtype))); }

/// The greatest value of an integer type.
inline uint64_t highest_integer(DType dtype) {
  return UINT64_MAX >> ((is_unsigned(dtype) ? 64 : 65) - (8 * size_of(dtype)));
}

/// The smallest complex type whose parts hold the floating type `part`. Throws for an 8-bit float, as PyTorch does.
DType complex_type(DType part);

/// `dtype` if NumPy has it, and else the smallest type of NumPy's in which it is computed.
DType numpy_type(DType dtype);

/// Throws if `dtype` is UInt64. Kernels that take all integers for Long, and compare them, would put its upper half
/// first. PyTorch has no such kernels for it either.
void check_ordered_as_long(DType dtype);

}  // namespace relight
