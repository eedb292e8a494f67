#pragma once

#include <algorithm>

#include "ir/graph/graph.h"

/// The form of a `prim::Kernel` node, which `fuse_kernels` makes and backends compile.
///
///     %y : Float(8, 4) = prim::Kernel[sizes=[8, 4], strides=[4, 1], offset=0, body=graph(%a : ..., %b : ...): ...](%x,
///     %v)
///
/// A kernel runs over a space of these `sizes`. Its inputs are views with the same sizes, whose strides may be zero.
/// The body has no views: its pointwise operators, gathers and reductions all work on that space, and all of its
/// reductions fold the same dimensions. Element `i` of the body's result goes to `offset + i * strides` in the output.
///
/// Instead of reductions, the body may start with one contraction, whose result is the space. The contraction's own
/// operands, and the source of a gather, keep their sizes. With `in_place`, the last input is no operand: the output
/// is that tensor, with the kernel's elements written into it.
///
/// Stretches of kernels that follow each other with the `lane` 0, 1 and so on may run at the same time.
namespace relight {

namespace attr {
inline const Symbol sizes("attr::sizes");
inline const Symbol lane("attr::lane");
}  // namespace attr

/// The `prim::Kernel` nodes of a lowered region, in their order.
inline std::vector<const JitNode*> kernels_of(const Graph& graph) {
  std::vector<const JitNode*> kernels;
  std::ranges::copy_if(graph.block().nodes(), std::back_inserter(kernels),
                       [](const JitNode* node) { return node->is_a(prim::kernel); });
  return kernels;
}

/// Where a kernel stores each point of its space.
inline Geometry store_geometry(const JitNode& kernel) {
  return {kernel.sizes(attr::sizes), kernel.sizes(attr::strides), kernel.size(attr::offset)};
}

/// The dimensions that a call of a reduction folds.
inline Dims reduced_dims(const JitNode& reduction) { return constant_of(reduction.input(1))->to_dims(); }

/// Where a `prim::Overwrite` puts its part.
inline Geometry window_of(const JitNode& overwrite) {
  return {overwrite.input(1)->type()->geometry().sizes, overwrite.sizes(attr::strides), overwrite.size(attr::offset)};
}

/// -1 if it is in none.
inline int64_t lane_of(const JitNode& kernel) { return kernel.has_attribute(attr::lane) ? kernel.i(attr::lane) : -1; }

/// The tensor that a kernel updates in place, or null.
inline Value* updated_by(const JitNode& node) {
  return node.has_attribute(attr::in_place) ? node.inputs().back() : nullptr;
}

/// The tensors that `node` reads, those in lists too.
inline Values tensor_inputs(const JitNode& node) {
  Values tensors;
  for (Value* input : node.inputs()) {
    if (input->type()->is_shaped()) tensors.push_back(input);
    if (input->node()->is_a(prim::list_construct))
      std::ranges::copy(tensor_inputs(*input->node()), std::back_inserter(tensors));
  }
  return tensors;
}

/// Elements of the memory of `base`, counted from its first.
struct Placement {
  /// These elements, given a tensor that holds the contents of `base`.
  Tensor within(const Tensor& contents) const {
    return contents.view({geometry.sizes, geometry.strides, contents.offset() + geometry.offset});
  }

  Value* base;
  Geometry geometry;
};

/// Looks through a `prim::View`.
inline Placement placement_of(Value* value) {
  Placement placement{value, value->type()->geometry()};
  while (placement.base->node()->is_a(prim::view)) {
    placement.geometry.offset += placement.base->node()->size(attr::offset);
    placement.base = placement.base->node()->input();
  }
  return placement;
}

}  // namespace relight
