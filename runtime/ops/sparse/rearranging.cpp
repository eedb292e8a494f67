#include <algorithm>

#include "runtime/ops/sparse/layouts.h"
#include "runtime/ops/sparse/serving.h"

/// The operators that move, pick and join the entries of sparse tensors.
namespace relight {
namespace {

using Kind = Parts::Kind;

Kind flipped(Kind kind) {
  if (has_blocks(kind)) return is_by_columns(kind) ? Kind::Bsr : Kind::Bsc;
  return is_by_columns(kind) ? Kind::Csr : Kind::Csc;
}

/// Swapping the sides of a compressed matrix makes its rows columns, and moves no element.
Tensor permuted_compressed(const Tensor& self, const Dims& order, const Dims& sizes) {
  const Parts::Kind kind = self.parts()->kind;
  const Tensors& parts = self.parts()->tensors;
  const int64_t batch_dims = SparseForm(self).batch_dims;
  const bool swaps_sides = order[batch_dims] != batch_dims;
  Dims of_indices(order.begin(), order.begin() + batch_dims);
  of_indices.emplace_back(batch_dims);
  Dims of_values = of_indices;
  for (const int64_t dim : std::span(order.data(), order.size()).subspan(batch_dims + (has_blocks(kind) ? 0 : 2)))
    of_values.emplace_back(dim + (has_blocks(kind) ? 1 : -1));
  return make_sparse({swaps_sides ? flipped(kind) : kind,
                      {permute(parts[0], of_indices), permute(parts[1], of_indices), permute(parts[2], of_values)}},
                     sizes);
}

Tensor permuted(const Tensor& self, Dims order) {
  const SparseForm form(self);
  const Dims identity = identity_order(self.dim());
  for (Size& dim : order) dim = wrap_dim(dim, self.dim());
  check(std::ranges::is_permutation(order, identity), "{} is no order of the dimensions of {}", order, self);
  const auto class_of = [&](int64_t dim) {
    return dim < form.batch_dims ? 0 : dim < self.dim() - form.dense_dims ? 1 : 2;
  };
  check(std::ranges::equal(order, identity, {}, class_of, class_of),
        "the batch, sparse and dense dimensions of {} cannot change places with each other", self);
  const Dims sizes = self.geometry().permuted(order).sizes;
  if (!wraps(self, Kind::Coo)) return permuted_compressed(self, order, sizes);

  const Entries old = Entries::of(self);
  Entries entries{.sizes = sizes, .order = old.order};
  Dims of_values{0};
  for (const int64_t dim : order)
    dim < old.sparse_dims() ? entries.indices.push_back(old.indices[dim]) : of_values.push_back(old.value_dim(dim));
  entries.values = permute(old.values, of_values);
  if (!std::is_sorted(order.begin(), order.begin() + old.sparse_dims())) entries.shuffle();
  return stored(entries);
}

/// As in PyTorch, it is a view only if the tensor is compressed.
Tensor swapped(const Tensor& self, int64_t a, int64_t b) {
  Dims order = identity_order(self.dim());
  a = wrap_dim(a, self.dim());
  b = wrap_dim(b, self.dim());
  if (a == b) return self;
  std::swap(order[a], order[b]);
  return permuted(wraps(self, Kind::Coo) ? clone(self) : self, order);
}

Tensor with_unit_dim(const Tensor& self, int64_t dim) {
  Entries entries = Entries::of(self);
  dim = wrap_dim(dim, self.dim() + 1);
  if (dim <= entries.sparse_dims()) {
    entries.indices.insert(entries.indices.begin() + dim, entries.zero_index());
  } else {
    entries.values = unsqueeze(entries.values, entries.value_dim(dim));
  }
  entries.sizes.insert(entries.sizes.begin() + dim, 1);
  return stored(entries);
}

Entries narrowed(Entries entries, int64_t dim, Size start, Size length) {
  check(start >= 0 && length >= 0 && length <= entries.sizes[dim] - start,
        "{} elements from {} on do not lie in a dimension of size {}", length, start, entries.sizes[dim]);
  if (dim < entries.sparse_dims()) {
    const Tensor index = entries.indices[dim] = entries.indices[dim] - start;
    const Entries::Order order = entries.order;
    entries = picked(entries, as_vector(call<"aten::nonzero">((index >= 0) & (index < length))));
    entries.order = order;
  } else {
    entries.values = narrow(entries.values, entries.value_dim(dim), start, length);
  }
  entries.sizes[dim] = length;
  return entries;
}

Tensor selected(const Tensor& self, int64_t dim, Size index) {
  const Size size = self.size(dim);
  dim = wrap_dim(dim, self.dim());
  check(index >= -size && index < size, "index out of range: index {} is out of bounds for size {}", index, size);
  Entries entries = narrowed(Entries::of(self), dim, index < 0 ? index + size : index, 1);
  const bool is_side = dim < entries.sparse_dims() && dim >= SparseForm(self).batch_dims;
  if (dim < entries.sparse_dims()) {
    entries.indices.erase(entries.indices.begin() + dim);
  } else {
    entries.values = select(entries.values, entries.value_dim(dim), 0);
  }
  entries.sizes.erase(entries.sizes.begin() + dim);
  if (is_side && entries.indices.empty()) return added_to(Tensor::scalar(0, self.dtype()), entries);
  return is_side ? stored(entries) : stored_like(self, entries);
}

Tensor selected_by_index(const Tensor& self, int64_t dim, const Tensor& index) {
  check(index.dim() == 1 && !is_sparse(index), "the index must be a dense vector, but is {}", index);
  check_index(index);
  const Size size = self.size(dim);
  dim = wrap_dim(dim, self.dim());
  const Tensor wanted = cast(where(index < 0, index + size, index), DType::Long);
  Entries entries = Entries::of(self);
  if (dim < entries.sparse_dims()) {
    const Lines lines(dim == 0 ? entries : transposed(entries, 0, dim));
    const auto [askers, positions] = lines.members_of(wanted);
    entries = picked(lines.entries, positions);
    entries.indices[0] = askers;
    entries = transposed(entries, 0, dim);
  } else {
    entries.values = index_select(entries.values, entries.value_dim(dim), wanted);
  }
  entries.sizes[dim] = index.numel();
  return stored_like(self, entries);
}

Tensor concatenated(const Tensors& tensors, int64_t dim) {
  dim = wrap_dim(dim, tensors[0].dim());
  Dims sizes = tensors[0].sizes();
  Size total;
  for (const Tensor& tensor : tensors) total += sizes[dim] = tensor.size(dim);
  std::vector<Entries> parts;
  for (Size start; const Tensor& tensor : tensors) {
    sizes[dim] = tensor.size(dim);
    check(tensor.sizes() == sizes, "{} and {} may differ only in dimension {}", tensors[0], tensor, dim);
    Entries& part = parts.emplace_back(Entries::of(tensor));
    if (dim < part.sparse_dims()) {
      part.indices[dim] = part.indices[dim] + start;
    } else {
      const Tensor dim_last = movedim(part.values, part.value_dim(dim), -1);
      part.values = movedim(constant_pad(dim_last, {start, total - start - sizes[dim]}, 0), -1, part.value_dim(dim));
    }
    part.sizes[dim] = total;
    start += sizes[dim];
  }
  return stored_like(tensors[0], joined(parts));
}

Tensor stacked(Tensors tensors, int64_t dim) {
  for (Tensor& tensor : tensors) tensor = with_unit_dim(tensor, dim);
  return concatenated(tensors, dim);
}

void serve_transpositions(Library& library) {
  serve_sparse(library, {"aten::permute"}, permuted);
  serve_sparse(library, {"aten::transpose.int", "aten::swapaxes", "aten::swapdims"}, swapped);
  serve_sparse(library, {"aten::t", "aten::numpy_T", "aten::numpy_T.a"}, [](const Tensor& self) {
    check(self.dim() <= 2, "it needs at most two dimensions, but got {}", self);
    return swapped(self, 0, -1);
  });
  serve_sparse(library, {"aten::mT", "aten::mT.a"}, [](const Tensor& self) { return swapped(self, -2, -1); });
}

const Family family("sparse_rearranging", [](Library& library) {
  serve_transpositions(library);
  serve_sparse(library, {"aten::unsqueeze"}, with_unit_dim);
  serve_sparse(library, {"aten::select.int", "aten::select_copy.int"}, selected);
  serve_sparse(library, {"aten::narrow_copy"}, [](const Tensor& self, int64_t dim, Size start, Size length) {
    check(self.dim() > 0, "a tensor without dimensions cannot be narrowed");
    return stored_like(self, narrowed(Entries::of(self), wrap_dim(dim, self.dim()), start, length));
  });
  serve_sparse(library, {"aten::index_select"}, selected_by_index);
  serve_sparse(library, {"aten::cat", "aten::concat", "aten::concatenate"}, concatenated);
  serve_sparse(library, {"aten::stack"}, stacked);
  sparse_composite(library,
                   {"aten::_sparse_broadcast_to(Tensor(a) self, int[] size) -> Tensor(a)",
                    "aten::_sparse_broadcast_to_copy(Tensor self, int[] size) -> Tensor"},
                   [](const Tensor& self, const Dims& sizes) { return stored(broadcast(Entries::of(self), sizes)); });
});

}  // namespace
}  // namespace relight
