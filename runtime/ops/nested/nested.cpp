#include "runtime/ops/nested/nested.h"

#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/fallback/cursor.h"
#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/nested/ragged.h"

namespace relight::nested {
namespace {

Tensors components_of(const Ragged& ragged) {
  const Dims bounds = integers_in(ragged.bounds);
  Tensors components;
  for (int64_t i = 0; i < ragged.count(); ++i) {
    components.push_back(
        ragged.is_padded ? narrow(select(ragged.values, 0, i), ragged.dim - 1, 0, bounds[i])
                         : narrow(select(ragged.values, 0, 0), ragged.dim - 1, bounds[i], bounds[i + 1] - bounds[i]));
  }
  return components;
}

/// The packed form, if the components differ only in their first size, and each starts where the one before it ends.
std::optional<Ragged> as_packed(const Tensor& base, const Tensors& components) {
  if (components.empty() || components[0].dim() == 0) return std::nullopt;
  Geometry joined = components[0].geometry();
  Dims offsets{0};
  Size longest = 0;
  for (const Tensor& component : components) {
    Geometry expected = joined;
    expected.sizes[0] = component.size(0);
    expected.offset += offsets.back() * joined.strides[0];
    if (component.geometry() != expected) return std::nullopt;
    offsets.push_back(bounded(offsets.back() + component.size(0)));
    longest = larger(longest, component.size(0));
  }
  joined.sizes[0] = offsets.back();
  return Ragged::packed(base.view(joined), vector_of(offsets), 1, longest);
}

Tensor as_strided(const Tensor& base, const Tensors& components, bool is_jagged) {
  const int64_t rank = components.empty() ? 0 : components[0].dim();
  Dims sizes(rank + 1, 0);
  sizes[0] = std::ssize(components);
  Dims table;
  for (const Tensor& component : components) {
    table.insert(table.end(), component.sizes().begin(), component.sizes().end());
    table.insert(table.end(), component.strides().begin(), component.strides().end());
    table.push_back(component.offset() - base.offset());
    for (int64_t dim = 0; dim < rank; ++dim) sizes[dim + 1] = larger(sizes[dim + 1], component.size(dim));
  }
  const Tensor values = base.view({{base.geometry().span()}, {1}, base.offset()});
  return wrap({.kind = Parts::Kind::Nested,
               .tensors = {view(vector_of(table), {sizes[0], (2 * rank) + 1}), values},
               .nesting = {.is_jagged = is_jagged}},
              sizes);
}

Tensor flattened(const Tensors& components, DType dtype) {
  Tensors vectors;
  for (const Tensor& component : components) vectors.push_back(as_vector(component));
  return vectors.empty() ? empty(Dims{0}, dtype) : cat(vectors, 0);
}

}  // namespace

Tensors components_of(const Tensor& self) {
  if (const auto ragged = Ragged::of(self)) return components_of(*ragged);
  const Dims table = integers_in(self.parts()->tensors[0]);
  const Tensor values = call<"aten::alias">(self.parts()->tensors[1]);  // A tape must see it, in case it is a leaf.
  const int64_t rank = self.dim() - 1;
  Tensors components;
  for (auto row = table.begin(); row != table.end(); row += (2 * rank) + 1)
    components.push_back(
        values.view({{row, row + rank}, {row + rank, row + (2 * rank)}, values.offset() + row[2 * rank]}));
  return components;
}

Tensor join(const Tensors& components, bool is_jagged) {
  const Tensor values = flattened(components, DType::Float);
  Tensors views;
  Size start = 0;
  for (const Tensor& component : components) {
    check(component.dim() == components[0].dim(), "all components must have one rank, but {} follows {}", component,
          components[0]);
    Geometry geometry = Geometry::contiguous(component.sizes());
    geometry.offset = std::exchange(start, start + component.numel());
    views.push_back(values.view(std::move(geometry)));
  }
  return over(values, views, is_jagged);
}

Tensor over(const Tensor& base, const Tensors& components, bool is_jagged) {
  std::optional<Ragged> ragged = as_packed(base, components);
  if (!ragged) return as_strided(base, components, is_jagged);
  ragged->is_jagged = is_jagged;
  return ragged->tensor();
}

Tensor elements_of(const Tensor& self) {
  const auto ragged = Ragged::of(self);
  if (ragged && !ragged->is_padded && ragged->dim == 1) return as_vector(ragged->values);
  const Tensors components = components_of(self);
  if (ragged || components.empty() || !is_contiguous(self)) return flattened(components, self.dtype());
  return components[0].view({{numel(self)}, {1}, components[0].offset()});
}

std::optional<Size> regular_size(const Tensor& self, int64_t dim) {
  dim = wrap_dim(dim, self.dim());
  const auto ragged = Ragged::of(self);
  if (dim == 0) return ragged ? ragged->count() : self.size(0);
  if (ragged && dim != ragged->dim) return ragged->values.size(dim);
  const Tensors components = components_of(self);
  const auto differ = [&](const Tensor& a, const Tensor& b) { return a.size(dim - 1) != b.size(dim - 1); };
  if (components.empty() || std::ranges::adjacent_find(components, differ) != components.end()) return std::nullopt;
  return components[0].size(dim - 1);
}

Size size(const Tensor& self, int64_t dim) {
  const std::optional<Size> found = regular_size(self, dim);
  check(found.has_value(), "the components of the nested tensor differ in dimension {}, so it has no size", dim);
  return *found;
}

Size numel(const Tensor& self) {
  if (const auto ragged = Ragged::of(self); ragged && !ragged->is_padded) return ragged->values.numel();
  Size total = 0;
  for (const Tensor& component : components_of(self)) total = bounded(total + component.numel());
  return total;
}

bool is_contiguous(const Tensor& self) {
  const auto ragged = Ragged::of(self);
  if (ragged && (ragged->dim == 1 || ragged->is_jagged)) return ragged->values.is_contiguous();
  const Tensors components = components_of(self);
  const auto leave_gap = [](const Tensor& a, const Tensor& b) { return b.offset() != a.offset() + a.numel(); };
  return std::ranges::all_of(components, &Tensor::is_contiguous) &&
         std::ranges::adjacent_find(components, leave_gap) == components.end();
}

bool have_same_sizes(const Tensor& self, const Tensor& other) {
  check(is_nested(self) && is_nested(other), "a nested tensor cannot be compared in size with one that is not");
  return std::ranges::equal(components_of(self), components_of(other), {}, &Tensor::sizes, &Tensor::sizes);
}

Tensor vector_of(const Dims& sizes) {
  if (std::ranges::none_of(sizes, &Size::is_variable)) return index_tensor({sizes.begin(), sizes.end()});
  Tensors numbers;
  for (const Size size : sizes) numbers.push_back(full(Dims{1}, size, DType::Long));
  return cat(numbers, 0);
}

Dims integers_in(const Tensor& tensor) {
  check(tensor.dtype() == DType::Long, "sizes, strides and offsets must be Long, but are {}", tensor);
  require_room<int64_t>(tensor.numel());
  Dims integers(tensor.numel());
  Cursor(contents(tensor)).read(integers.data(), tensor.numel());
  return integers;
}

}  // namespace relight::nested
