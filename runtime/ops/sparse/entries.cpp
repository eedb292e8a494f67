#include "runtime/ops/sparse/entries.h"

#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/sparse/early.h"

namespace relight {
namespace {

using Order = Entries::Order;

/// `tensor` expanded to `sizes`, as a vector.
Tensor spread(const Tensor& tensor, const Dims& sizes) {
  if (is_same(tensor.sizes(), sizes)) return as_vector(tensor);
  return early_if_known({tensor}, numel(sizes),
                        [&](const Tensors& x) { return contiguous(as_vector(expand(x[0], sizes))); });
}

/// `iota`, which is known if `model` is.
Tensor positions_in(const Tensor& model) {
  return early_if_known({model}, model.size(0), [&](const Tensors& /*known*/) { return iota(model.size(0)); });
}

Entries entries_of_compressed(const Tensor& sparse) {
  const Parts& parts = *sparse.parts();
  const SparseForm form(sparse);
  const Tensor& values = parts.tensors[2];
  // Each dimension of this grid is one of the batch, the stored elements, or one side of a block.
  const Dims grid(values.sizes().begin(), values.sizes().end() - form.dense_dims);
  const auto along = [&](int64_t dim) { return with_unit_dims(iota(grid[dim]), -1, std::ssize(grid) - 1 - dim); };

  const bool is_sorted = parts.kind == Parts::Kind::Csr || form.count < 2;
  Entries entries{.sizes = sparse.sizes(), .order = is_sorted ? Order::Sorted : Order::Distinct};
  for (int64_t dim = 0; dim < form.batch_dims; ++dim) entries.indices.push_back(spread(along(dim), grid));
  std::array sides{expand_offsets(parts.tensors[0], form.count), cast(parts.tensors[1], DType::Long)};
  if (is_by_columns(parts.kind)) std::swap(sides[0], sides[1]);
  for (const int64_t side : {0, 1}) {
    Tensor index = spread(with_unit_dims(sides[side], -1, std::ssize(form.block)), grid);
    if (has_blocks(parts.kind)) index = (index * form.block[side]) + spread(along(form.batch_dims + 1 + side), grid);
    entries.indices.push_back(index);
  }
  entries.values = reshape(values, entries.value_sizes(numel(grid)));
  return entries;
}

/// Without sparse dimensions, all entries lie in one place.
std::pair<Tensors, Dims> coordinates_of(const Entries& entries) {
  if (entries.indices.empty()) return {{entries.zero_index()}, {1}};
  return {entries.indices, entries.sparse_sizes()};
}

}  // namespace

Entries Entries::of(const Tensor& sparse) {
  check(is_sparse(sparse), "it needs a sparse tensor, but got {}", sparse);
  const Parts& parts = *sparse.parts();
  if (parts.kind != Parts::Kind::Coo) return entries_of_compressed(sparse);
  Entries entries{{}, parts.tensors[1], sparse.sizes(), parts.is_coalesced ? Order::Sorted : Order::Any};
  for (int64_t dim = 0; dim < SparseForm(sparse).sparse_dims; ++dim)
    entries.indices.push_back(select(parts.tensors[0], 0, dim));
  return entries;
}

Entries Entries::none(const Dims& sizes, int64_t sparse_dims, DType dtype) {
  check(sparse_dims >= 0 && sparse_dims <= std::ssize(sizes),
        "a tensor of the sizes {} cannot have {} sparse dimensions", sizes, sparse_dims);
  Entries entries{Tensors(sparse_dims, iota(0)), {}, sizes, Order::Sorted};
  entries.values = full(entries.value_sizes(0), 0, dtype);
  return entries;
}

Entries Entries::nonzero_in(const Tensor& dense, int64_t sparse_dims) {
  Entries entries = none(dense.sizes(), sparse_dims, dense.dtype());
  const Dims all = identity_order(dense.dim());
  const Tensor places =
      call<"aten::nonzero">(call<"aten::any.dims">(dense != 0, Dims(all.begin() + sparse_dims, all.end())));
  entries.indices = unbind(places, 1);
  const Tensor slices = sparse_dims == 0 ? clone(dense) : slices_at(dense, entries.indices, false);
  entries.values = expand(slices, entries.value_sizes(places.size(0)));
  return entries;
}

Dims Entries::value_sizes(Size count) const {
  Dims result{count};
  result.insert(result.end(), sizes.begin() + sparse_dims(), sizes.end());
  return result;
}

Tensor Entries::zero_index() const { return spread(Tensor::scalar(0, DType::Long), {count()}); }

Entries picked(const Entries& entries, const Tensor& positions) {
  Entries result{.values = index_select(entries.values, 0, positions), .sizes = entries.sizes};
  for (const Tensor& index : entries.indices) result.indices.push_back(index_select(index, 0, positions));
  return result;
}

Entries transposed(Entries entries, int64_t a, int64_t b) {
  std::swap(entries.indices[a], entries.indices[b]);
  std::swap(entries.sizes[a], entries.sizes[b]);
  entries.shuffle();
  return entries;
}

Entries broadcast(Entries entries, const Dims& sizes) {
  check(broadcast_sizes(entries.sizes, sizes) == sizes, "the sizes {} do not expand to {}", entries.sizes, sizes);
  while (entries.sizes.size() < sizes.size()) {
    entries.sizes.insert(entries.sizes.begin(), 1);
    entries.indices.insert(entries.indices.begin(), entries.zero_index());
  }
  for (int64_t dim = 0; dim < entries.sparse_dims(); ++dim) {
    if (entries.sizes[dim] == sizes[dim]) continue;
    const Dims copies{sizes[dim], entries.count()};
    const Order order = entries.order;
    entries = picked(entries, spread(positions_in(entries.indices[dim]), copies));
    entries.indices[dim] = spread(unsqueeze(iota(copies[0]), 1), copies);
    entries.order = std::min(order, Order::Distinct);
  }
  entries.sizes = sizes;
  entries.values = expand(entries.values, entries.value_sizes(entries.count()));
  return entries;
}

Entries joined(std::span<const Entries> parts) {
  const auto join = [&](const auto& member) {
    Tensors members;
    for (const Entries& part : parts) members.push_back(member(part));
    return early_if_known(members, members[0].size(0), [](const Tensors& all) { return cat(all, 0); });
  };
  for (const Entries& part : parts) {
    check(part.sparse_dims() == parts[0].sparse_dims(), "tensors with {} and {} sparse dimensions cannot be combined",
          parts[0].sparse_dims(), part.sparse_dims());
  }
  Entries result{.values = join([](const Entries& part) { return part.values; }), .sizes = parts[0].sizes};
  for (int64_t dim = 0; dim < parts[0].sparse_dims(); ++dim)
    result.indices.push_back(join([&](const Entries& part) { return part.indices[dim]; }));
  return result;
}

Groups::Groups(const Entries& entries) {
  const auto [indices, sizes] = coordinates_of(entries);
  std::tie(firsts, numbers) = call<"relight::group_entries", std::tuple<Tensor, Tensor>>(indices, sizes);
}

Entries coalesced(const Entries& entries, Combine combine) {
  if (entries.order == Order::Sorted) return entries;
  Entries result{.sizes = entries.sizes};
  if (entries.order == Order::Distinct) {
    const auto [indices, sizes] = coordinates_of(entries);
    result = picked(entries, call<"relight::sort_entries">(indices, sizes));
  } else {
    const Groups groups(entries);
    for (const Tensor& index : entries.indices) result.indices.push_back(index_select(index, 0, groups.firsts));
    const DType dtype = entries.values.dtype();
    const Scalar zero = is_floating(dtype) ? Scalar(-0.0) : Scalar(0);  // It keeps the sign of a stored zero.
    const Size count = groups.firsts.size(0);
    result.values = early_if_known({groups.numbers, entries.values}, count, [&](const Tensors& x) {
      return scatter(full(entries.value_sizes(count), combine == Combine::Add ? zero : 1, dtype), {x[0]}, x[1],
                     combine);
    });
  }
  result.order = Order::Sorted;
  return result;
}

Lines::Lines(const Entries& unsorted) : entries(unsorted) {
  const Tensor& line = unsorted.indices[0];
  const bool is_sorted = unsorted.order == Order::Sorted;
  const Size size = unsorted.sizes[0];
  offsets = early_if_known({line}, size,
                           [&](const Tensors& x) { return call<"relight::count_offsets">(x[0], size, is_sorted); });
  if (!is_sorted) entries = picked(unsorted, call<"relight::sort_entries">(Tensors{line}, Dims{size}));
}

std::pair<Tensor, Tensor> Lines::members_of(const Tensor& lines) const {
  const Tensor starts = index_select(narrow(offsets, 0, 0, entries.sizes[0]), 0, lines);
  const Tensor lengths = index_select(offsets, 0, lines + 1) - starts;
  const Tensor firsts = early_if_known({lengths}, lengths.size(0), [](const Tensors& x) {
    return constant_pad(call<"aten::cumsum">(x[0], 0), {1, 0}, 0);
  });
  const Tensor askers = expand_offsets(firsts, item(select(firsts, 0, -1)).to_int());
  return {askers, positions_in(askers) - index_select(firsts, 0, askers) + index_select(starts, 0, askers)};
}

Tensor expand_offsets(const Tensor& offsets, Size count) {
  return early_if_known({offsets}, count,
                        [&](const Tensors& x) { return call<"relight::expand_offsets">(x[0], count); });
}

Tensor elements_at(const Tensor& dense, const Entries& entries) {
  return expand(slices_at(expand(dense, entries.sizes), entries.indices, false), entries.value_sizes(entries.count()));
}

Tensor added_to(const Tensor& dense, const Entries& entries) {
  const Tensor base = expand(dense, entries.sizes);
  const Tensor sums = scatter(entries.indices.empty() ? unsqueeze(base, 0) : base, coordinates_of(entries).first,
                              entries.values, Combine::Add);
  return view(sums, entries.sizes);
}

}  // namespace relight
