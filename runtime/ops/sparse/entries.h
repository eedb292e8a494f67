#pragma once

#include "ir/values/sparse.h"
#include "runtime/ops/indexing/indexing.h"

/// The one form in which operators work on all sparse layouts. Like a composite, each function only calls operators on
/// dense tensors. Those that say so give sizes that depend on data, and so end a region unless the indices are known.
namespace relight {

/// The stored elements of a sparse tensor, with their coordinates. It may share memory with that tensor.
struct Entries {
  enum class Order : uint8_t {
    Any,       ///< Entries in the same place add up.
    Distinct,  ///< No two are in the same place.
    Sorted,    ///< They are also in row-major order.
  };

  /// Dimensions of the batch count as sparse ones, and a block as an entry for each of its elements.
  static Entries of(const Tensor& sparse);
  static Entries none(const Dims& sizes, int64_t sparse_dims, DType dtype);
  /// The slices along the first `sparse_dims` dimensions that are not all zeros. Their count depends on data.
  static Entries nonzero_in(const Tensor& dense, int64_t sparse_dims);

  Size count() const { return values.size(0); }
  int64_t sparse_dims() const { return std::ssize(indices); }
  Dims sparse_sizes() const { return {sizes.begin(), sizes.begin() + sparse_dims()}; }
  /// The dimension of `values` that holds the dense dimension `dim`.
  int64_t value_dim(int64_t dim) const { return dim - sparse_dims() + 1; }
  /// The sizes that `values` would have with `count` entries.
  Dims value_sizes(Size count) const;
  /// The index of the entries in a dimension of size 1.
  Tensor zero_index() const;
  /// Notes that the entries may have left their order.
  void shuffle() { order = std::min(order, Order::Distinct); }

  Tensors indices;  ///< There is a Long vector for each sparse dimension.
  Tensor values;    ///< Its first dimension counts the entries, and the others are the dense ones.
  Dims sizes;
  Order order = Order::Any;
};

/// The entries at `positions`, in that order.
Entries picked(const Entries& entries, const Tensor& positions);
/// The same tensor with two of its sparse dimensions swapped.
Entries transposed(Entries entries, int64_t a, int64_t b);
/// Repeats the entries as `expand` would. New dimensions are sparse.
Entries broadcast(Entries entries, const Dims& sizes);
/// The entries of all `parts`, which have the same dimensions, one after the other.
Entries joined(std::span<const Entries> parts);

/// The entries that share a place form a group. Groups are numbered in row-major order, and their count depends on
/// data.
struct Groups {
  explicit Groups(const Entries& entries);

  Tensor firsts;   ///< The position of the first entry of each group.
  Tensor numbers;  ///< The group of each entry.
};

/// Sorts the entries, and adds or multiplies those in one place. The count depends on data if their order is `Any`.
Entries coalesced(const Entries& entries, Combine combine = Combine::Add);

/// Entries in the order of their first index. Those of line `i` lie from `offsets[i]` to `offsets[i + 1]`.
struct Lines {
  explicit Lines(const Entries& unsorted);

  /// Lists all entries of each of `lines`: which of those asked for it, and its position. The count depends on data.
  std::pair<Tensor, Tensor> members_of(const Tensor& lines) const;

  Entries entries;
  Tensor offsets;
};

/// The reverse of `Lines::offsets`, along the last dimension: the line of each of `count` entries. The call fails
/// unless the offsets rise from 0 to `count`.
Tensor expand_offsets(const Tensor& offsets, Size count);

/// The slices of `dense` in the places of the entries, as their values are laid out.
Tensor elements_at(const Tensor& dense, const Entries& entries);
/// A fresh tensor with the entries added to `dense`.
Tensor added_to(const Tensor& dense, const Entries& entries);

}  // namespace relight
