#include "runtime/ops/sparse/layouts.h"

#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/sparse/early.h"

namespace relight {
namespace {

using Kind = Parts::Kind;

Tensor as_coordinates(const Entries& entries) {
  const Tensor indices = early_if_known(entries.indices, entries.count(), [&](const Tensors& rows) {
    return rows.empty() ? empty(Dims{0, entries.count()}, DType::Long) : stack(rows, 0);
  });
  return make_sparse({Kind::Coo, {indices, contiguous(entries.values)}, entries.order == Entries::Order::Sorted},
                     entries.sizes);
}

/// Entries that are whole blocks, whose two sides become the first dense dimensions.
Entries in_blocks(const Entries& entries, const Dims& block) {
  Entries blocks = entries;
  Tensors places(1);
  for (const int64_t side : {0, 1}) {
    const int64_t dim = entries.sparse_dims() - 2 + side;
    check(block.size() == 2 && block[side] > 0 && entries.sizes[dim] % block[side] == 0,
          "blocks of {} do not divide the sizes {}", block, entries.sizes);
    blocks.sizes[dim] /= block[side];
    blocks.indices[dim] = call<"aten::floor_divide.Scalar">(entries.indices[dim], block[side]);
    places.push_back(entries.indices[dim] - (blocks.indices[dim] * block[side]));
  }
  blocks.sizes.insert(blocks.sizes.begin() + blocks.sparse_dims(), block.begin(), block.end());
  const Groups groups(blocks);
  places[0] = groups.numbers;
  for (Tensor& index : blocks.indices) index = index_select(index, 0, groups.firsts);
  const Tensor zeros = full(blocks.value_sizes(groups.firsts.size(0)), 0, entries.values.dtype());
  blocks.values = scatter(zeros, places, entries.values, Combine::Add);
  blocks.order = Entries::Order::Sorted;
  return blocks;
}

/// The offsets of each matrix of a batch, whose sorted entries must be `count` for each.
Tensor batch_offsets(const Entries& entries, Size count) {
  const Geometry all = Geometry::contiguous({entries.sizes.begin(), entries.sizes.begin() + entries.sparse_dims() - 1});
  const Tensor lines =
      checked_position({entries.indices.begin(), entries.indices.end() - 1}, all.sizes, all.strides, false, -1);
  const Tensor offsets = Lines({{lines}, entries.values, {all.numel()}, Entries::Order::Sorted}).offsets;

  Dims sizes(all.sizes.begin(), all.sizes.end() - 1);
  const Tensor matrices = unsqueeze(view(iota(numel(sizes)), sizes), -1);
  const Tensor places = (matrices * all.sizes.back()) + iota(all.sizes.back() + 1);
  const Tensor result = gather(offsets, {places}) - (matrices * count);
  check(item(call<"aten::all">(select(result, -1, -1) == count)).to_bool(),
        "the matrices of a batch must store the same number of elements");
  return result;
}

Tensor compressed(Entries entries, const SparseLayout& layout) {
  const Dims sizes = entries.sizes;
  const int64_t batch_dims = entries.sparse_dims() - 2;
  check(batch_dims >= 0, "{} needs two sparse dimensions, but there are {}", layout.kind, entries.sparse_dims());
  if (has_blocks(layout.kind)) entries = in_blocks(entries, layout.block);
  if (is_by_columns(layout.kind)) entries = transposed(entries, batch_dims, batch_dims + 1);
  entries = coalesced(entries);

  Dims stored(sizes.begin(), sizes.begin() + batch_dims);
  const Size count = numel(stored) == 0 ? Size(0) : entries.count() / numel(stored);
  const Tensor offsets = batch_dims == 0 ? Lines(entries).offsets : batch_offsets(entries, count);
  stored.push_back(count);
  const Tensor indices = reshape(contiguous(entries.indices.back()), stored);
  stored.insert(stored.end(), entries.values.sizes().begin() + 1, entries.values.sizes().end());
  const Tensor values = view(contiguous(entries.values), stored);
  return make_sparse({layout.kind, {cast(offsets, layout.index_type), cast(indices, layout.index_type), values}},
                     sizes);
}

}  // namespace

SparseLayout SparseLayout::of(const Tensor& sparse) {
  return {sparse.parts()->kind, SparseForm(sparse).block, sparse.parts()->tensors[0].dtype()};
}

Tensor stored(const Entries& entries, const SparseLayout& layout) {
  return layout.kind == Kind::Coo ? as_coordinates(entries) : compressed(entries, layout);
}

const Tensor& values_of(const Tensor& sparse) {
  check(is_sparse(sparse), "it needs a sparse tensor, but got {}", sparse);
  return sparse.parts()->tensors.back();
}

Tensor with_values(const Tensor& sparse, const Tensor& values) {
  Parts parts = *sparse.parts();
  parts.tensors.back() = reshape(contiguous(values), values_of(sparse).sizes());
  return make_sparse(std::move(parts), sparse.sizes());
}

bool is_coalesced(const Tensor& sparse) { return !wraps(sparse, Kind::Coo) || sparse.parts()->is_coalesced; }

Tensor coalesce(const Tensor& sparse) { return is_coalesced(sparse) ? sparse : stored(coalesced(Entries::of(sparse))); }

Tensor to_dense(const Tensor& sparse) { return added_to(Tensor::scalar(0, sparse.dtype()), Entries::of(sparse)); }

void check_indices(const Tensor& sparse) {
  const Entries entries = Entries::of(sparse);
  for (int64_t dim = 0; dim < entries.sparse_dims(); ++dim)
    check_unread_index(entries.indices[dim], entries.sizes[dim]);
}

}  // namespace relight
