#pragma once

#include "runtime/ops/sparse/entries.h"

/// Makes sparse tensors from entries, and from others of the same structure. A result may share memory with its source.
namespace relight {

/// How a sparse tensor is stored, apart from its sizes.
struct SparseLayout {
  static SparseLayout of(const Tensor& sparse);

  Parts::Kind kind = Parts::Kind::Coo;
  Dims block;
  DType index_type = DType::Long;
};

/// A compressed layout takes the last two sparse dimensions for its matrices, and coalesces the entries. Blocks and
/// batches end a region.
Tensor stored(const Entries& entries, const SparseLayout& layout = {});
inline Tensor stored_like(const Tensor& model, const Entries& entries) {
  return stored(entries, SparseLayout::of(model));
}

/// All that `sparse` stores, in the sizes of its layout.
const Tensor& values_of(const Tensor& sparse);
/// The same structure with other values, which have the sizes of its own, or those of its entries' values.
Tensor with_values(const Tensor& sparse, const Tensor& values);

/// Whether no two of its values lie in one place.
bool is_coalesced(const Tensor& sparse);
/// `sparse` itself if that holds.
Tensor coalesce(const Tensor& sparse);
Tensor to_dense(const Tensor& sparse);

/// Throws if an index is out of range, or the offsets do not rise. It reads them, and so ends a region.
void check_indices(const Tensor& sparse);

}  // namespace relight
