#pragma once

#include "runtime/ops/call_reader.h"
#include "runtime/ops/sparse/entries.h"

namespace relight {

/// `relight::sparse_matmul`: a matrix of compressed rows times a dense one. It fails unless the offsets rise from 0 to
/// the count of entries, and each column is a row of `dense`. The columns of a row may repeat, in any order.
struct SparseMatmulNode {
  static std::optional<SparseMatmulNode> of(CallReader<Value*> call) {
    if (call.primitive() != Primitive::SparseMatmul) return std::nullopt;
    return SparseMatmulNode{call.operand(), call.operand(), call.operand(), call.operand()};
  }

  Value* dense;    ///< Its sizes are `[depth, columns]`.
  Value* offsets;  ///< It has an Int or a Long for each row, and one more.
  Value* columns;  ///< It has an Int or a Long for each entry.
  Value* values;   ///< It has an element of the type of `dense` for each entry.
};

/// Calls it, in float where the operands have half precision.
Tensor sparse_matmul(const Tensor& dense, const Tensor& offsets, const Tensor& columns, const Tensor& values);
/// The same for the entries of a matrix, which need not be coalesced. No size depends on data.
Tensor sparse_matmul(const Entries& matrix, const Tensor& dense);

}  // namespace relight
