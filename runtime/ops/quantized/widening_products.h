#pragma once

#include "runtime/ops/weight_cache.h"

/// Contractions whose sums are wider than their operands:
///
///     relight::widening_matmul, relight::widening_convolution
///         Byte times Char gives Int. BFloat16 times weights that are rounded to it gives Float.
///     relight::int8_matmul
///         Float times Float, by way of 8-bit integers.
namespace relight {

/// The type in which products of `operands` are summed.
inline DType sum_type(DType operands) {
  if (operands == DType::Byte) return DType::Int;
  return operands == DType::BFloat16 ? DType::Float : operands;
}

/// The definition of `relight::int8_matmul`. Each row of `a` and each column of `b` gets its own scale, so a row's
/// result does not depend on the others.
Tensor multiply_as_int8(const Tensor& a, const Tensor& b, const WeightCache& cache);

}  // namespace relight
