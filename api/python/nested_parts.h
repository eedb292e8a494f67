#pragma once

#include <string_view>
#include <vector>

#include "ir/values/tensor.h"

namespace relight {

inline constexpr std::string_view jagged_layout = "jagged";

/// A nested tensor as PyTorch holds it, and as a `relight.Parts` describes it.
struct NestedParts {
  std::string_view layout;  ///< It is `jagged`, or else `nested`.
  Dims shape;               ///< It has -1 where the components differ.
  /// A jagged tensor has values, offsets, and perhaps lengths. Any other has a buffer, sizes, strides and offsets.
  std::vector<Tensor> tensors;
};

/// The result views the values or the buffer. Throws unless the parts agree.
Tensor assemble(const NestedParts& parts);
/// The parts view the values of `self`, unless it is jagged and its components do not follow each other there.
NestedParts take_apart(const Tensor& self);

}  // namespace relight
