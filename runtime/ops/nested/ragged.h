#pragma once

#include "runtime/ops/nested/nested.h"

namespace relight::nested {

/// A nested tensor of the packed or the padded form, taken apart. Nothing here reads its bounds, unless it says so.
struct Ragged {
  /// Returns nothing for a dense tensor, or one of the strided form.
  static std::optional<Ragged> of(const Tensor& tensor);
  /// The components of a dense `batch`, each cut to its length along dimension 1.
  static Ragged padded(const Tensor& batch, const Tensor& lengths);
  /// The components that lie in `joined` one after the other, along what will be dimension `dim` of the result.
  static Ragged packed(const Tensor& joined, const Tensor& offsets, int64_t dim, Size longest);

  /// Puts it together again.
  Tensor tensor() const;
  /// The nested tensor with the same lengths and other values, in which the ragged dimension is `new_dim`.
  Tensor with(const Tensor& new_values, int64_t new_dim) const;
  Tensor with(const Tensor& new_values) const { return with(new_values, dim); }

  Size count() const { return bounds.size(0) - (is_padded ? 0 : 1); }
  Tensor lengths() const;
  /// Whether their values correspond along the ragged dimension. It reads the bounds, unless those are one tensor.
  bool is_aligned_with(const Ragged& other) const;
  /// A mask of `[count, steps]` that is true within each component.
  Tensor mask(Size steps) const;
  /// The dense batch with `steps` along the ragged dimension, which must be enough for the longest component.
  Tensor to_padded(Size steps, const Scalar& fill) const;
  /// The reverse: the values that hold the components of such a batch, which may differ in its regular dimensions.
  Tensor values_from(const Tensor& batch) const;

  Tensor bounds;
  Tensor values;  ///< It has the rank of the nested tensor. In the packed form, its first size is 1.
  int64_t dim;
  Size longest;  ///< In the padded form, it is only an upper bound.
  bool is_padded = false;
  bool is_jagged = false;
};

/// `self` in the packed form, as a copy if it has another. Throws if it is ragged in more than one dimension.
Ragged as_jagged(const Tensor& self);

/// The length of the longest sequence. Throws unless `offsets` rise from 0 to `total`.
int64_t check_offsets(const Tensor& offsets, Size total);

}  // namespace relight::nested
