#pragma once

#include "runtime/ops/call_reader.h"

namespace relight {

/// A product of `[batch..., rows, depth]` and `[batch..., depth, columns]`: `relight::matmul`, or
/// `relight::widening_matmul`, whose sums are wider than its operands, or `relight::int8_matmul`.
template <class Operand>
struct MatmulView {
  static std::optional<MatmulView> of(CallReader<Operand> call) {
    const Primitive primitive = call.primitive();
    if (primitive != Primitive::Matmul && primitive != Primitive::WideningMatmul && primitive != Primitive::Int8Matmul)
      return std::nullopt;
    return MatmulView{primitive, call.operand(), call.operand()};
  }

  bool is_plain() const { return primitive == Primitive::Matmul; }

  Primitive primitive;
  Operand left;
  Operand right;
};

using MatmulCall = MatmulView<Tensor>;
using MatmulNode = MatmulView<Value*>;

/// `matrices` expanded to these sizes of the batch.
Tensor with_batch(const Tensor& matrices, Dims batch);

/// The result of `relight::matmul`, without data. Throws if the operands do not fit.
Tensor product_shape(const Tensor& left, const Tensor& right);

}  // namespace relight
