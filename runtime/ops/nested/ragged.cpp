#include "runtime/ops/nested/ragged.h"

#include <algorithm>

#include "runtime/ops/indexing/indexing.h"

namespace relight::nested {
namespace {

/// For each place of a padded batch, the row of the packed values that belongs there, or `otherwise`.
Tensor rows_of_places(const Ragged& ragged, Size steps, Size otherwise) {
  const Tensor starts = unsqueeze(narrow(ragged.bounds, 0, 0, ragged.count()), 1);
  return where(ragged.mask(steps), starts + iota(steps), otherwise);
}

}  // namespace

std::optional<Ragged> Ragged::of(const Tensor& tensor) {
  if (!is_nested(tensor)) return std::nullopt;
  const Tensors& parts = tensor.parts()->tensors;
  const auto [form, dim, is_jagged] = tensor.parts()->nesting;
  if (form == Nesting::Form::Strided) return std::nullopt;
  if (form == Nesting::Form::Padded) return Ragged{parts[0], parts[1], dim, parts[1].size(dim), true, is_jagged};
  // A tape must see the view, in case the values are a leaf.
  return Ragged{parts[0], call<"aten::unsqueeze">(parts[1], 0), dim, tensor.size(dim), false, is_jagged};
}

Ragged Ragged::padded(const Tensor& batch, const Tensor& lengths) { return {lengths, batch, 1, batch.size(1), true}; }

Ragged Ragged::packed(const Tensor& joined, const Tensor& offsets, int64_t dim, Size longest) {
  return {offsets, unsqueeze(joined, 0), dim, longest};
}

Tensor Ragged::tensor() const { return with(values); }

Tensor Ragged::with(const Tensor& new_values, int64_t new_dim) const {
  Dims sizes = new_values.sizes();
  sizes[0] = count();
  sizes[new_dim] = longest;
  return wrap({.kind = Parts::Kind::Nested,
               .tensors = {bounds, is_padded ? new_values : select(new_values, 0, 0)},
               .nesting = {is_padded ? Nesting::Form::Padded : Nesting::Form::Packed, new_dim, is_jagged}},
              sizes);
}

Tensor Ragged::lengths() const {
  return is_padded ? bounds : narrow(bounds, 0, 1, count()) - narrow(bounds, 0, 0, count());
}

bool Ragged::is_aligned_with(const Ragged& other) const {
  if (is_padded != other.is_padded || values.size(dim) != other.values.size(other.dim)) return false;
  return bounds.identity() == other.bounds.identity() || integers_in(bounds) == integers_in(other.bounds);
}

Tensor Ragged::mask(Size steps) const { return iota(steps) < unsqueeze(lengths(), 1); }

Tensor Ragged::to_padded(Size steps, const Scalar& fill) const {
  Dims sizes = values.sizes();
  sizes[0] = count();
  sizes[dim] = steps;
  if (values.numel() == 0) return full(sizes, fill, values.dtype());

  Tensor batch = values;
  if (!is_padded) {
    const Tensor rows = index_select(select(values, 0, 0), dim - 1, as_vector(rows_of_places(*this, steps, 0)));
    batch = movedim(unflatten(rows, dim - 1, {count(), steps}), dim - 1, 0);
  } else if (steps != longest) {
    Dims pads(2 * (values.dim() - dim), 0);
    pads.back() = steps - longest;
    batch = constant_pad(values, pads, 0);
  }
  const Tensor is_inside = with_unit_dims(with_unit_dims(mask(steps), 2, values.dim() - dim - 1), 1, dim - 1);
  return where(is_inside, batch, full(Dims{}, fill, values.dtype()));
}

Tensor Ragged::values_from(const Tensor& batch) const {
  if (is_padded) return batch;
  const Size total = values.size(dim);
  const Size steps = batch.size(dim);
  // All padding goes to one more row, which is dropped.
  const Tensor rows = as_vector(rows_of_places(*this, steps, total));
  const Tensor places = scatter(full(Dims{total + 1}, 0, DType::Long), {rows}, iota(rows.numel()), Combine::Max);
  const Tensor flat = call<"aten::flatten.using_ints">(movedim(batch, dim, 1), 0, 1);
  return unsqueeze(movedim(index_select(flat, 0, narrow(places, 0, 0, total)), 0, dim - 1), 0);
}

Ragged as_jagged(const Tensor& self) {
  if (const auto ragged = Ragged::of(self); ragged && !ragged->is_padded) return *ragged;
  Dims irregular = identity_order(self.dim());
  irregular.erase(
      std::ranges::remove_if(irregular, [&](int64_t dim) { return regular_size(self, dim).has_value(); }).begin(),
      irregular.end());
  const Tensors components = components_of(self);
  check(irregular.size() <= 1 && self.dim() > 1 && !components.empty(),
        "the jagged layout needs components that differ in one dimension");
  const int64_t dim = irregular.empty() ? 1 : int64_t{irregular[0]};
  Dims offsets{0};
  for (const Tensor& component : components) offsets.push_back(offsets.back() + component.size(dim - 1));
  return Ragged::packed(cat(components, dim - 1), vector_of(offsets), dim, self.size(dim));
}

int64_t check_offsets(const Tensor& offsets, Size total) {
  check(offsets.dim() == 1 && offsets.numel() > 0, "the offsets must be a vector that is not empty, but are {}",
        offsets);
  const Dims starts = integers_in(offsets);
  check(starts.front() == 0 && starts.back() == total && std::ranges::is_sorted(starts),
        "the offsets must rise from 0 to {}", total);
  int64_t longest = 0;
  for (size_t i = 1; i < starts.size(); ++i) longest = std::max<int64_t>(longest, starts[i] - starts[i - 1]);
  return longest;
}

}  // namespace relight::nested
