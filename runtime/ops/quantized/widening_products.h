#pragma once

#include "runtime/ops/nn/convolution.h"
#include "runtime/ops/weight_cache.h"

/// Contractions whose sums are wider than their operands. Byte or Char times Char gives Int, and BFloat16 times weights
/// that are rounded to it gives Float.
namespace relight {

/// The type in which products of `operands` are summed.
inline DType sum_type(DType operands) {
  if (operands == DType::Byte || operands == DType::Char) return DType::Int;
  return operands == DType::BFloat16 ? DType::Float : operands;
}

/// Whether a lower precision that the user has asked for applies to a contraction with `weight`. One with little depth
/// or few columns gains no speed, and tends to be one that computes coordinates.
bool is_worth_rounding(const Tensor& weight, int64_t depth, int64_t columns);

/// Calls `relight::widening_matmul`.
Tensor widening_matmul(const Tensor& left, const Tensor& right);
/// Calls `relight::widening_convolution`.
Tensor widening_convolution(const Tensor& input, const Tensor& weight, const Sliding& sliding);

/// Calls `relight::int8_matmul`, which multiplies Floats by way of 8-bit integers.
Tensor int8_matmul(const Tensor& left, const Tensor& right);
/// The definition of `relight::int8_matmul`. Each row of `a` and each column of `b` gets its own scale, so a row's
/// result does not depend on the others.
Tensor multiply_as_int8(const Tensor& a, const Tensor& b, const WeightCache& cache);

}  // namespace relight
