#pragma once

#include "runtime/ops/call_reader.h"

/// Complex numbers as pairs of real ones. A value of a captured graph has one element type, so there a view of it as
/// the other is a call, which fuses with its neighbours.
namespace relight {

/// `relight::as_pairs`, a copy of a complex tensor with one more dimension, of stride 1, for the two parts.
struct PairingNode {
  static std::optional<PairingNode> of(const JitNode& node);

  Value* numbers;
  Geometry result;  ///< Where the numbers lie in the result, counted in complex elements.
};

/// Computes the elements of `view` from `whole`, which covers the same storage with the other of the two types. The
/// result has strides of its own. Returns an undefined tensor if the types are no such pair, or `whole` has gaps that
/// matter.
Tensor compute_view(const Tensor& view, const Tensor& whole);

}  // namespace relight
