#include "runtime/ops/views.h"

#include <algorithm>
#include <numeric>

#include "ir/sizes/extents.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

/// `sizes`, with a -1 replaced by whatever gives `count` elements.
Dims infer_sizes(Dims sizes, Size count) {
  const Dims given = sizes;
  if (const auto free = std::ranges::find(sizes, -1); free != sizes.end()) {
    *free = 1;
    check(std::ranges::count(sizes, -1) == 0, "only one dimension can be inferred, but the shape is {}", given);
    check(numel(sizes) != 0, "the shape {} is ambiguous for a tensor of {} elements", given, count);
    *free = count / numel(sizes);
  }
  check(numel(sizes) == count, "the sizes {} cannot hold {} elements", given, count);
  return sizes;
}

void erase_dim(Geometry& geometry, int64_t dim) {
  geometry.sizes.erase(geometry.sizes.begin() + dim);
  geometry.strides.erase(geometry.strides.begin() + dim);
}

std::vector<Tensor> split_evenly(const Tensor& self, Size size, int64_t dim) {
  const Size total = self.size(dim);
  check(size > 0 || (size == 0 && total == 0), "the size of the parts must be positive, but is {}", size);
  size = std::min(size, total);
  const int64_t count = total == 0 ? 1 : int64_t{ceil_div(total, size)};
  require_room<Geometry>(count);
  Dims sizes(count, size);
  sizes.back() = total - (size * (std::ssize(sizes) - 1));
  return split(self, sizes, dim);
}

Tensor flatten(const Tensor& self, int64_t first, int64_t last) {
  first = wrap_dim(first, self.dim());
  last = wrap_dim(last, self.dim());
  check(first <= last, "the start dimension cannot come after the end dimension");
  if (self.dim() == 0) return view(self, {1});
  if (first == last) return self;
  Dims sizes = self.sizes();
  sizes[first] = numel(Dims(sizes.begin() + first, sizes.begin() + last + 1));
  sizes.erase(sizes.begin() + first + 1, sizes.begin() + last + 1);
  return reshape(self, sizes);
}

Tensor as_strided(const Tensor& self, const Dims& sizes, const Dims& strides, std::optional<int64_t> offset) {
  return self.view({sizes, strides, offset.value_or(self.offset())});
}

}  // namespace

Dims wrap_dims(const Dims& dims, int64_t rank) {
  Dims wrapped;
  for (const int64_t dim : dims) wrapped.push_back(wrap_dim(dim, rank));
  std::ranges::sort(wrapped);
  check(std::ranges::adjacent_find(wrapped) == wrapped.end(), "a dimension appears twice in {}", dims);
  return rank == 0 ? Dims() : wrapped;
}

std::optional<Tensor> try_view(const Tensor& self, const Dims& sizes) {
  const Geometry target = Geometry::contiguous(infer_sizes(sizes, self.numel()));
  if (self.is_contiguous()) return self.view({target.sizes, target.strides, self.offset()});
  std::optional<Geometry> geometry = remap(target, Geometry::contiguous(self.sizes()), self.geometry());
  if (!geometry) return std::nullopt;
  Size inner = self.strides().back();
  for (int64_t dim = target.rank() - 1; dim >= 0; --dim) {
    if (is_same(target.sizes[dim], 1)) geometry->strides[dim] = inner;
    inner = geometry->strides[dim] * target.sizes[dim];
  }
  return self.view(std::move(*geometry));
}

Tensor view(const Tensor& self, const Dims& sizes) {
  std::optional<Tensor> result = try_view(self, sizes);
  if (!result) {
    fail("view size is not compatible with input tensor's size and stride: {} cannot be viewed as {}; use reshape",
         *IValue(self).type(), sizes);
  }
  return std::move(*result);
}

Tensor expand(const Tensor& self, const Dims& sizes) {
  Dims target = sizes;
  const int64_t added = std::ssize(sizes) - self.dim();
  for (int64_t dim = std::max<int64_t>(added, 0); dim < std::ssize(sizes); ++dim) {
    if (sizes[dim] == -1) target[dim] = self.sizes()[dim - added];
  }
  return self.view(self.geometry().broadcast_to(target));
}

Tensor permute(const Tensor& self, const Dims& order) {
  check(std::ssize(order) == self.dim() && std::ssize(wrap_dims(order, self.dim())) == self.dim(),
        "{} is no order of {} dimensions", order, self.dim());
  Dims wrapped;
  for (const int64_t dim : order) wrapped.push_back(wrap_dim(dim, self.dim()));
  return self.view(self.geometry().permuted(wrapped));
}

Tensor transpose(const Tensor& self, int64_t a, int64_t b) {
  a = wrap_dim(a, self.dim());
  b = wrap_dim(b, self.dim());
  Dims order = identity_order(self.dim());
  if (a != b) std::swap(order[a], order[b]);
  return self.view(self.geometry().permuted(order));
}

Tensor movedim(const Tensor& self, int64_t from, int64_t to) {
  from = wrap_dim(from, self.dim());
  to = wrap_dim(to, self.dim());
  Dims order = identity_order(self.dim());
  if (from != to) {
    order.erase(order.begin() + from);
    order.insert(order.begin() + to, from);
  }
  return self.view(self.geometry().permuted(order));
}

Tensor unsqueeze(const Tensor& self, int64_t dim) {
  dim = wrap_dim(dim, self.dim() + 1);
  Geometry geometry = self.geometry();
  const Size stride = dim == self.dim() ? Size(1) : geometry.sizes[dim] * geometry.strides[dim];
  geometry.sizes.insert(geometry.sizes.begin() + dim, 1);
  geometry.strides.insert(geometry.strides.begin() + dim, stride);
  return self.view(std::move(geometry));
}

Tensor squeeze(const Tensor& self, const Dims& dims) {
  Geometry geometry = self.geometry();
  for (Dims left = wrap_dims(dims, self.dim()); !left.empty(); left.pop_back()) {
    if (geometry.sizes[left.back()] == 1) erase_dim(geometry, left.back());
  }
  return self.view(std::move(geometry));
}

Tensor unflatten(const Tensor& self, int64_t dim, const Dims& sizes) {
  const Dims parts = infer_sizes(sizes, self.size(dim));
  Dims all = self.sizes();
  all.insert(all.erase(all.begin() + wrap_dim(dim, self.dim())), parts.begin(), parts.end());
  return view(self, all);
}

Tensor select(const Tensor& self, int64_t dim, Size index) {
  const Size size = self.size(dim);
  check(index >= -size && index < size, "index {} is out of range for dimension {} with size {}", index, dim, size);
  Geometry geometry = self.geometry();
  geometry.offset += (index < 0 ? index + size : index) * self.stride(dim);
  erase_dim(geometry, wrap_dim(dim, self.dim()));
  return self.view(std::move(geometry));
}

Tensor slice(const Tensor& self, int64_t dim, std::optional<Size> start, std::optional<Size> end, int64_t step) {
  check(step > 0, "slice step must be positive, but is {}", step);
  const Size size = self.size(dim);
  const auto position = [&](Size index) { return std::clamp<Size>(index < 0 ? index + size : index, 0, size); };
  const Size first = position(start.value_or(0));
  const Size length = std::max<Size>(position(end.value_or(size)) - first, 0);
  if (step > 1 && step > size) step = std::max<int64_t>(size, 1);
  dim = wrap_dim(dim, self.dim());
  Geometry geometry = self.geometry();
  geometry.offset += first * geometry.strides[dim];
  geometry.sizes[dim] = ceil_div(length, step);
  geometry.strides[dim] *= step;
  return self.view(std::move(geometry));
}

Tensor narrow(const Tensor& self, int64_t dim, Size start, Size length) {
  const Size size = self.size(dim);
  const Size first = start < 0 ? start + size : start;
  check(first >= 0 && length >= 0 && first <= size - length, "start ({}) + length ({}) exceeds dimension size ({})",
        start, length, size);
  return slice(self, dim, first, first + length);
}

Tensor unfold(const Tensor& self, int64_t dim, Size size, Size step, int64_t dilation) {
  check(step > 0 && dilation > 0 && size >= 0, "a window needs a size, and a positive step and dilation");
  if (self.dim() == 0) return narrow(unsqueeze(self, 0), 0, 0, size);
  dim = wrap_dim(dim, self.dim());
  const Size reach = size == 0 ? size : window_reach(size, dilation);
  check(reach <= self.sizes()[dim], "a window of {} does not fit in a dimension of size {}", reach, self.sizes()[dim]);
  Geometry geometry = self.geometry();
  geometry.sizes.push_back(size);
  geometry.strides.push_back(bounded_product(geometry.strides[dim], dilation));
  geometry.sizes[dim] = ((geometry.sizes[dim] - reach) / step) + 1;
  geometry.strides[dim] = bounded_product(geometry.strides[dim], step);
  return self.view(std::move(geometry));
}

std::vector<Tensor> split(const Tensor& self, const Dims& sizes, int64_t dim) {
  std::vector<Tensor> parts;
  Size start = 0;
  for (const Size size : sizes) {
    parts.push_back(narrow(self, dim, start, size));
    start += size;
  }
  check(start == self.size(dim), "the sizes {} do not sum to {}, that of dimension {}", sizes, self.size(dim), dim);
  return parts;
}

std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim) {
  check(chunks > 0, "the number of chunks must be positive, but is {}", chunks);
  const Size total = self.size(dim);
  if (total > 0) return split_evenly(self, ceil_div(total, std::min<Size>(chunks, total)), dim);
  require_room<Geometry>(chunks);
  return split(self, Dims(chunks, 0), dim);
}

std::vector<Tensor> unbind(const Tensor& self, int64_t dim) {
  require_room<Geometry>(self.size(dim));
  std::vector<Tensor> parts(self.size(dim));
  for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = select(self, dim, i);
  return parts;
}

namespace {

const Family family("views", [](Library& library) {
  library
      .view("aten::alias(Tensor(a) self) -> Tensor(a)", [](const Tensor& self) { return self.view(self.geometry()); })
      .also("aten::lift_fresh");
  library.view("aten::positive(Tensor(a) self) -> Tensor(a)", [](const Tensor& self) { return self; })
      .requiring(no_bools);
  library.view("aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)", view).also("aten::_unsafe_view");
  library.view("aten::view_as(Tensor(a) self, Tensor other) -> Tensor(a)",
               [](const Tensor& self, const Tensor& other) { return view(self, other.sizes()); });
  library.view("aten::unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)", unflatten);
  library.view("aten::expand(Tensor(a) self, SymInt[] size, *, bool implicit=False) -> Tensor(a)", expand)
      .also("aten::broadcast_to");
  library.view("aten::expand_as(Tensor(a) self, Tensor other) -> Tensor(a)",
               [](const Tensor& self, const Tensor& other) { return expand(self, other.sizes()); });
  library.view("aten::permute(Tensor(a) self, int[] dims) -> Tensor(a)", permute);
  library.view("aten::transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", transpose);
  library.view({"aten::swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)",
                "aten::swapdims(Tensor(a) self, int dim0, int dim1) -> Tensor(a)"},
               transpose);
  library.view("aten::t(Tensor(a) self) -> Tensor(a)", [](const Tensor& self) {
    check(self.dim() <= 2, "it takes at most 2 dimensions, but the tensor has {}", self.dim());
    return transpose(self, 0, -1);
  });
  library.view("aten::unsqueeze(Tensor(a) self, int dim) -> Tensor(a)", unsqueeze);
  library.view("aten::squeeze(Tensor(a) self) -> Tensor(a)",
               [](const Tensor& self) { return squeeze(self, identity_order(self.dim())); });
  library.view("aten::squeeze.dim(Tensor(a) self, int dim) -> Tensor(a)",
               [](const Tensor& self, int64_t dim) { return squeeze(self, {dim}); });
  library.view("aten::squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)", squeeze);
  library.view("aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)",
               [](const Tensor& self, int64_t dim, Size index) { return select(self, dim, index); });
  library.view(
      "aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor(a)",
      slice);
  library.view("aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)", narrow);
  library.composite("aten::narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)",
                    [](const Tensor& self, int64_t dim, const Tensor& start, Size length) {
                      check(start.dim() == 0 && category(start.dtype()) == Category::Integer,
                            "the start must be one integer, but is {}", start);
                      return narrow(self, dim, item(start).to_size(), length);
                    });
  library.view("aten::unfold(Tensor(a) self, int dimension, int size, int step) -> Tensor(a)",
               [](const Tensor& self, int64_t dim, Size size, Size step) { return unfold(self, dim, size, step); });
  library
      .view(
          "aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None) -> Tensor(a)",
          as_strided)
      .ends_region();

  library.view("aten::split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]", split_evenly)
      .also("aten::unsafe_split");
  library.view({"aten::split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]",
                "aten::split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]",
                "aten::unsafe_split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]"},
               split);
  library.view("aten::chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]", chunk)
      .also("aten::unsafe_chunk");
  library.view("aten::unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]", unbind);

  // Views where the strides allow, and copies otherwise.
  library.composite("aten::reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)", reshape);
  library.composite("aten::reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)",
                    [](const Tensor& self, const Tensor& other) { return reshape(self, other.sizes()); });
  library.composite("aten::ravel(Tensor(a) self) -> Tensor(a)",
                    [](const Tensor& self) { return view(contiguous(self), {self.numel()}); });
  library.composite("aten::flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)", flatten);
});

}  // namespace
}  // namespace relight
