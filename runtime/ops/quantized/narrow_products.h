#pragma once

#include "runtime/ops/call_reader.h"

/// Products of floats with weights that lie in memory in 16, 8 or 4 bits. Only the weights are narrow: the other
/// operand is not rounded, and the sums are floats.
namespace relight {

/// What four bits stand for is their value less this.
inline constexpr int nibble_zero = 8;

/// `relight::narrow_matmul`: `left` times the matrix that `right` and `ranges` stand for.
template <class Operand>
struct NarrowMatmulView {
  static std::optional<NarrowMatmulView> of(CallReader<Operand> call) {
    if (call.primitive() != Primitive::NarrowMatmul) return std::nullopt;
    const auto number = [&] { return unbox<int64_t>(call.constant()); };
    return NarrowMatmulView{call.operand(), call.operand(), call.operand(), number(), number()};
  }

  /// Its sizes are `[rows, depth]`.
  Operand left;
  /// It is `[depth, columns]` in Half, BFloat16 or Char. A Byte holds *nibbles* for two rows, the earlier one in its
  /// low bits, so that the matrix has half as many.
  Operand right;
  /// If present, it is `[groups, 1 or 2, columns]`: a scale for each group of a column, and perhaps an offset that is
  /// added after scaling.
  Operand ranges{};
  /// The rows of a group. The last may have fewer.
  int64_t group = 0;
  /// If not zero, the transpose of `right` is what `pack_int4_blocks` gave for blocks of this height.
  int64_t block = 0;
};

using NarrowMatmulCall = NarrowMatmulView<Tensor>;
using NarrowMatmulNode = NarrowMatmulView<Value*>;

/// Makes the call.
Tensor narrow_matmul(const NarrowMatmulCall& product);

/// A matrix of integers from 0 to 15 as PyTorch packs it: by blocks of `height` rows, and each block column by column.
/// In a full block, a byte pairs a row of its first half with one of the second. In the last, shorter block it pairs
/// neighbours. A negative `height` stands for blocks of `-height` rows that all pair neighbours, as they do on Arm.
Tensor pack_int4_blocks(const Tensor& matrix, int64_t height);
/// The `right` operand for a `block` of zero, given one for blocks of `height`.
Tensor nibbles_from_blocks(const Tensor& right, int64_t height);

}  // namespace relight
