#pragma once

#include <algorithm>

#include "backends/cuda/kernels/launch.h"

/// When a thread may read or write several elements with one instruction.
namespace relight::cuda {

/// This is the most that one instruction moves.
inline constexpr int64_t vector_bytes = 16;
/// With fewer points than this, vectors would leave too few threads to hide the time that a load takes.
inline constexpr int64_t enough_points = 16384;

/// Whether each `lanes` elements along `dim` are one number, or lie side by side and aligned.
inline bool suits_vectors(const Operand& operand, int64_t dim, int lanes) {
  const Dims& strides = operand.geometry.strides;
  const auto is_aligned = [&](int64_t other) { return other == dim || strides[other] % lanes == 0; };
  if (operand.geometry.sizes[dim] % lanes != 0) return false;
  return strides[dim] == 0 ||
         (strides[dim] == 1 && std::ranges::all_of(identity_order(std::ssize(strides)), is_aligned) &&
          operand.alignment() >= std::min(vector_bytes, lanes * size_of(operand.dtype)));
}

/// `sizes`, with `dim` counted in vectors of `lanes` elements.
inline Dims in_vectors(Dims sizes, int64_t dim, int lanes) {
  sizes[dim] /= lanes;
  return sizes;
}

}  // namespace relight::cuda
