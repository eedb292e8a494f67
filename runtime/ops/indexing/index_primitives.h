#pragma once

#include "runtime/ops/call_reader.h"
#include "runtime/ops/indexing/indexing.h"

/// The views of the primitives that read and write at indices that come from data.
namespace relight {

/// The sizes that `indices` broadcast to. Throws unless all are integers.
Dims broadcast_indices(const Tensors& indices);
/// The sizes of `self[indices]`.
Dims selected_sizes(const Tensor& self, const Tensors& indices);
/// Returns `self[indices]`, for integers that index its first dimensions.
Tensor slices_at(const Tensor& self, const Tensors& indices, bool wraps);
/// The sum of each of `indices` times its stride, or `outside` where one lies beyond its size. With `wraps`, a negative
/// index counts from the end.
Tensor checked_position(const Tensors& indices, const Dims& sizes, const Dims& strides, bool wraps, Size outside);

/// `relight::gather`, which `gather` describes.
struct GatherNode {
  static std::optional<GatherNode> of(CallReader<Value*> call) {
    if (!call.op() || call.op()->kind != OperatorKind::Gather) return std::nullopt;
    return GatherNode{call.operand(), call.operands(), call.constant().to_bool()};
  }

  Value* source;
  Values indices;
  bool wraps;
};

/// `relight::scatter`, which `scatter` describes, or its in-place form.
struct ScatterCall {
  static std::optional<ScatterCall> of(CallReader<Tensor> call) {
    if (call.primitive() != Primitive::Scatter && call.primitive() != Primitive::ScatterInPlace) return std::nullopt;
    return ScatterCall{call.operand(), call.operands(), call.operand(), static_cast<Combine>(call.constant().to_int()),
                       call.constant().to_bool()};
  }

  Tensor self;
  Tensors indices;
  Tensor source;
  Combine combine;
  bool wraps;
};

/// `relight::combine_rows`, the form of a scatter that backends compile.
struct CombineRowsNode {
  static std::optional<CombineRowsNode> of(CallReader<Value*> call) {
    if (call.primitive() != Primitive::CombineRows) return std::nullopt;
    return CombineRowsNode{call.operand(), call.operand(), call.operand(), call.constant().to_bool(),
                           static_cast<Combine>(call.constant().to_int())};
  }

  Value* self;    ///< Its sizes are `[rows, columns]`.
  Value* index;   ///< Its `count` elements are Long.
  Value* source;  ///< Its sizes are `[count, columns]`.
  bool wraps;
  Combine combine;
};

}  // namespace relight
