#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/shape/copies.h"

/// Copies that repeat or reorder elements.
namespace relight {
namespace {

/// `result`, which was computed from `self` or is `self`, as a fresh tensor laid out like it.
Tensor laid_out_like(const Tensor& self, const Tensor& result) {
  const Geometry layout = layout_for(self);
  const bool is_ready = result.storage() != self.storage() && result.geometry() == layout;
  return is_ready ? result : copy_as(result, self.dtype(), layout.strides);
}

/// `sizes`, after as many ones as make `rank` entries.
Dims with_leading_ones(Dims sizes, int64_t rank) {
  sizes.insert(sizes.begin(), std::max<int64_t>(rank - std::ssize(sizes), 0), 1);
  return sizes;
}

/// `a[0], b[0], a[1], b[1], ...`
Dims interleave(const Dims& a, const Dims& b) {
  Dims both;
  for (size_t i = 0; i < a.size(); ++i) both.insert(both.end(), {a[i], b[i]});
  return both;
}

/// Merges each even dimension of an intermediate with the next.
Tensor merge_pairs(const Tensor& tensor) {
  Dims sizes;
  for (int64_t dim = 0; dim < tensor.dim(); dim += 2) sizes.push_back(numel({tensor.size(dim), tensor.size(dim + 1)}));
  return reshape(tensor, sizes);
}

Tensor repeat(const Tensor& self, const Dims& counts) {
  const int64_t rank = std::ssize(counts);
  check(rank >= self.dim(), "there are {} counts for a tensor of {} dimensions", rank, self.dim());
  check(std::ranges::all_of(counts, [](Size count) { return count >= 0; }), "a count in {} is negative", counts);
  const Dims sizes = with_leading_ones(self.sizes(), rank);
  const Dims all = interleave(counts, sizes);
  const Tensor copies = expand(view(self, interleave(Dims(rank, 1), sizes)), all);
  return merge_pairs(copy_as(copies, self.dtype(), Geometry::contiguous(all).strides));
}

Tensor kron(const Tensor& a, const Tensor& b) {
  const int64_t rank = std::max(a.dim(), b.dim());
  const Dims ones(rank, 1);
  return merge_pairs(view(a, interleave(with_leading_ones(a.sizes(), rank), ones)) *
                     view(b, interleave(ones, with_leading_ones(b.sizes(), rank))));
}

Tensor flip(const Tensor& self, const Dims& dims) {
  Tensor result = self;
  for (const int64_t dim : wrap_dims(dims, self.dim())) {
    const Size size = self.size(dim);
    if (size > 1) result = index_select(result, dim, size - 1 - iota(size));
  }
  return laid_out_like(self, result);
}

Tensor roll(const Tensor& self, const Dims& shifts, const Dims& dims) {
  if (dims.empty() && shifts.size() == 1) return view(roll(reshape(self, {self.numel()}), shifts, {0}), self.sizes());
  check(!shifts.empty() && shifts.size() == dims.size(), "the shifts {} do not match the dimensions {}", shifts, dims);
  if (self.numel() == 0) return clone(self);
  Tensor result = self;
  for (size_t i = 0; i < dims.size(); ++i) {
    const Size cut = -(shifts[i] % self.size(dims[i]));
    result = cat({slice(result, dims[i], cut, std::nullopt), slice(result, dims[i], 0, cut)}, dims[i]);
  }
  return result;
}

Tensor rot90(const Tensor& self, int64_t turns, const Dims& dims) {
  check(wrap_dims(dims, self.dim()).size() == 2, "a rotation needs two dimensions, but got {} for {}", dims, self);
  switch (turns & 3) {
    case 1: return transpose(flip(self, {dims[1]}), dims[0], dims[1]);
    case 2: return flip(self, dims);
    case 3: return transpose(flip(self, {dims[0]}), dims[0], dims[1]);
    default: return contiguous_copy(self);
  }
}

Tensor cartesian_prod(const Tensors& vectors) {
  for (const Tensor& vector : vectors) check(vector.dim() == 1, "it needs vectors, but got {}", vector);
  if (vectors.size() == 1) return clone(vectors[0]);
  const auto grids = call<"aten::meshgrid", Tensors>(vectors);
  return view(packed(stack(grids, -1)), {grids[0].numel(), std::ssize(grids)});
}

/// Steps to the next ascending choice of positions below `size`, at least `gap` apart. Returns whether there is one.
bool next_choice(Dims& choice, int64_t size, int64_t gap) {
  for (int64_t i = std::ssize(choice) - 1, limit = size - 1; i >= 0; --i, limit -= gap) {
    if (choice[i] == limit) continue;
    ++choice[i];
    for (++i; i < std::ssize(choice); ++i) choice[i] = choice[i - 1] + gap;
    return true;
  }
  return false;
}

Tensor combinations(const Tensor& self, int64_t length, bool with_replacement) {
  check(self.dim() == 1 && length >= 0, "it needs a vector and a length, but got {} and {}", self, length);
  if (length == 0) return empty(Dims{0}, self.dtype());
  if (self.numel() < (with_replacement ? 1 : length)) return empty(Dims{0, length}, self.dtype());
  require_room<int64_t>(length);
  Dims choice = with_replacement ? Dims(length, 0) : identity_order(length);
  std::vector<int64_t> positions;
  do {
    checkpoint();
    require_room<int64_t>(std::ssize(positions) + length);
    positions.insert(positions.end(), choice.begin(), choice.end());
  } while (next_choice(choice, self.numel(), with_replacement ? 0 : 1));
  return view(index_select(self, 0, index_tensor(positions)), {-1, length});
}

const Family family("rearranging", [](Library& library) {
  library.composite("aten::repeat(Tensor self, SymInt[] repeats) -> Tensor", repeat).quantized(QuantizedForm::Integers);
  library.composite("aten::tile(Tensor self, SymInt[] dims) -> Tensor", [](const Tensor& self, const Dims& counts) {
    return repeat(self, with_leading_ones(counts, self.dim()));
  });
  library.composite("aten::kron(Tensor self, Tensor other) -> Tensor", kron);
  library.composite("aten::flip(Tensor self, int[] dims) -> Tensor", flip).quantized(QuantizedForm::Integers);
  library.composite("aten::flipud(Tensor self) -> Tensor", [](const Tensor& self) {
    check(self.dim() > 0, "it needs a tensor with dimensions");
    return flip(self, {0});
  });
  library.composite("aten::fliplr(Tensor self) -> Tensor", [](const Tensor& self) { return flip(self, {1}); });
  library.composite("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", roll)
      .quantized(QuantizedForm::Integers);
  library.composite("aten::rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor", rot90);
  library.composite("aten::cartesian_prod(Tensor[] tensors) -> Tensor", cartesian_prod);
  library.composite("aten::combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor", combinations);
});

}  // namespace
}  // namespace relight
