#pragma once

#include <string_view>

#include "runtime/ops/functional.h"

/// What the families that read and write at given positions share.
namespace relight {

/// How `scatter` joins an element with the one in whose place it lands.
enum class Combine : uint8_t { Replace, Add, Multiply, Min, Max };

/// A contiguous copy of `self` with `source[i..., j...]` combined into `[indices[0][i...], indices[1][i...], ...,
/// j...]`, in row-major order. The indices broadcast together, and `source` broadcasts to what they select. One that is
/// out of range is an error; with `wraps`, negative ones count from the end.
Tensor scatter(const Tensor& self, const Tensors& indices, const Tensor& source, Combine combine, bool wraps = false);
/// `scatter` through `relight::combine_rows`. There must be an index, and no tensor may be empty.
Tensor scatter_as_rows(const Tensor& self, const Tensors& indices, const Tensor& source, Combine combine, bool wraps);
/// Does what `scatter` does, in place.
void scatter_(const Tensor& self, const Tensors& indices, const Tensor& source, Combine combine, bool wraps = false);
/// `scatter` by "sum", "prod", "mean", "amax" or "amin". Without `include_self`, an element of `self` counts only if
/// nothing lands on it.
Tensor scatter_reduce(const Tensor& self, const Tensors& indices, const Tensor& source, std::string_view reduction,
                      bool include_self);

/// Computes `aten::gather`.
Tensor gather_along(const Tensor& self, int64_t dim, const Tensor& index);

/// The meaning of `self[indices]`, where each index is an integer tensor, a mask or None.
struct Subscript {
  /// Reads the masks, so their elements must be at hand.
  Subscript(const Tensor& self, const Tensors& given);

  Dims indexed;          ///< The dimensions of `self` that have an index.
  Dims others;           ///< Those that are taken whole.
  Tensors indices;       ///< Integers, one tensor for each of `indexed`.
  Dims sizes;            ///< What the indices broadcast to.
  int64_t position = 0;  ///< How many of `others` come before `sizes` in the result.
};

/// Throws unless `index` is Int or Long.
void check_index(const Tensor& index);
/// Throws if an element of `index` is out of range. A gather of empty slices does not look, but PyTorch may.
void check_unread_index(const Tensor& index, int64_t size);
/// Throws if `self` has fewer than `count` dimensions.
void check_index_count(const Tensor& self, int64_t count);
/// Throws unless `index` is Long, which is all that some operators take.
void check_long_index(const Tensor& index);

inline bool is_mask(const Tensor& index) { return index.dtype() == DType::Bool || index.dtype() == DType::Byte; }
/// Throws unless `mask` has the sizes of the dimensions of `self` from `dim` on.
void check_mask(const Tensor& self, int64_t dim, const Tensor& mask);

/// `tensor` with `count` dimensions of size 1 inserted at `dim`.
Tensor with_unit_dims(Tensor tensor, int64_t dim, int64_t count);
/// A tensor of no dimensions as a vector; any other as it is.
inline Tensor with_a_dim(const Tensor& self) { return self.dim() == 0 ? unsqueeze(self, 0) : self; }
inline Tensor as_vector(const Tensor& self) { return reshape(self, {self.numel()}); }
/// `result`, which is fresh, in the layout that a clone of `self` would have.
Tensor in_layout_of_clone(const Tensor& self, const Tensor& result);

}  // namespace relight
