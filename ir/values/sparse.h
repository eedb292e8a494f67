#pragma once

#include <optional>

#include "ir/values/parts.h"

/// Sparse tensors are wrappers whose parts are PyTorch's:
///
///     Coo         indices [sparse dims, count]                         values [count, dense...]
///     Csr, Csc    offsets [batch..., lines + 1], indices [batch..., count]    values [batch..., count, dense...]
///     Bsr, Bsc    the same, counted in blocks                          values [batch..., count, height, width,
///     dense...]
///
/// The sizes of the parts always agree. Their elements come from data, so all code that follows an index checks it.
namespace relight {

inline bool is_sparse(const Tensor& tensor) { return tensor.is_wrapper() && tensor.parts()->kind <= Parts::Kind::Bsc; }

/// Whether the offsets of a compressed layout count columns.
inline bool is_by_columns(Parts::Kind kind) { return kind == Parts::Kind::Csc || kind == Parts::Kind::Bsc; }
inline bool has_blocks(Parts::Kind kind) { return kind == Parts::Kind::Bsr || kind == Parts::Kind::Bsc; }

/// The sparse kind that a `Layout` argument names, if it names one.
std::optional<Parts::Kind> sparse_kind(int64_t layout);

/// How the dimensions of a sparse tensor are stored. They come in this order.
struct SparseForm {
  explicit SparseForm(const Tensor& sparse);

  int64_t batch_dims = 0;
  int64_t sparse_dims = 2;
  int64_t dense_dims = 0;
  Size count;  ///< The number of stored elements or blocks in each matrix of the batch.
  Dims block;  ///< It is empty unless the layout has blocks.
};

/// A sparse tensor over the memory of `parts`. Throws unless their types and sizes fit each other and `sizes`.
Tensor make_sparse(Parts parts, const Dims& sizes);

}  // namespace relight
