#pragma once

#include <optional>

#include "ir/values/parts.h"
#include "runtime/ops/functional.h"

/// Nested tensors: lists of *components* that have one rank and element type, but sizes of their own.
///
/// Dimension 0 counts the components, and no component is longer in any other dimension than the wrapper's size says.
/// The two parts are *bounds* and *values*, in one of three forms.
///
/// | Form    | Ragged in     | Bounds                                      | Values                                 |
/// | Packed  | One dimension | Where each component starts, and the total  | All components, joined along that one  |
/// | Padded  | One dimension | The length of each component                | The components with padding, stacked   |
/// | Strided | Any           | A row of sizes, strides and offset for each | A vector that the components view      |
///
/// Most calls on the first two are one call on the values, which reads no bounds and so ends no region. `Ragged` serves
/// those. The rest are made for each component. The padded form is for lengths that cannot be read, as in an export.
namespace relight {

inline bool is_nested(const Tensor& tensor) { return wraps(tensor, Parts::Kind::Nested); }

namespace nested {

inline bool is_jagged(const Tensor& self) { return self.parts()->nesting.is_jagged; }

/// Views of the values. It reads the bounds.
Tensors components_of(const Tensor& self);
/// A contiguous copy of `components`, which have one element type.
Tensor join(const Tensors& components, bool is_jagged);
/// The nested tensor of `components`, which all view the memory that `base` spans.
Tensor over(const Tensor& base, const Tensors& components, bool is_jagged);
/// All elements as a vector, one component after the other. It is a view if `self` is contiguous and not padded.
Tensor elements_of(const Tensor& self);

/// The size that all components have in a dimension of `self`, if they agree.
std::optional<Size> regular_size(const Tensor& self, int64_t dim);
/// The same, but it throws if they do not.
Size size(const Tensor& self, int64_t dim);
Size numel(const Tensor& self);
bool is_contiguous(const Tensor& self);
/// Throws unless both are nested.
bool have_same_sizes(const Tensor& self, const Tensor& other);

/// A Long vector of these sizes, which pins none of them.
Tensor vector_of(const Dims& sizes);
/// The elements of a Long tensor in row-major order, read through `contents`.
Dims integers_in(const Tensor& tensor);

}  // namespace nested
}  // namespace relight
