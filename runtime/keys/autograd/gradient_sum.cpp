#include "runtime/keys/autograd/gradient_sum.h"

#include <algorithm>

#include "runtime/keys/zero_tensor.h"
#include "runtime/ops/indexing/indexing.h"

namespace relight {
namespace {

/// The dimensions that are longer than 1, from the largest stride to the smallest.
Dims long_dims(const Geometry& window) {
  Dims dims = window.order();
  dims.erase(std::remove_if(dims.begin(), dims.end(), [&](int64_t dim) { return window.sizes[dim] == 1; }), dims.end());
  return dims;
}

/// The same elements in as few dimensions as can be, so that windows over the same elements are equal.
Geometry simplified(const Geometry& window) {
  Geometry result{.offset = window.offset};
  for (const int64_t dim : long_dims(window)) {
    if (result.rank() > 0 && result.strides.back() == window.sizes[dim] * window.strides[dim]) {
      result.sizes.back() *= window.sizes[dim];
      result.strides.back() = window.strides[dim];
    } else {
      result.sizes.push_back(window.sizes[dim]);
      result.strides.push_back(window.strides[dim]);
    }
  }
  return result;
}

/// Both must be simplified. Sees memory as rows of the largest stride, and compares the places that they take in a row.
bool are_apart(Geometry a, Geometry b) {
  if (a.offset + a.span() <= b.offset || b.offset + b.span() <= a.offset) return true;
  const Size row = std::max(a.rank() > 0 ? a.strides[0] : Size(), b.rank() > 0 ? b.strides[0] : Size());
  if (row == 0) return false;
  for (Geometry* window : {&a, &b}) {
    if (window->rank() > 0 && window->strides[0] == row) {
      window->sizes.erase(window->sizes.begin());
      window->strides.erase(window->strides.begin());
    }
    window->offset %= row;
    if (window->offset + window->span() > row) return false;
  }
  return are_apart(std::move(a), std::move(b));
}

/// `gradient` with the sizes of `window`, but summed wherever that has a stride of zero or was broadcast.
Tensor without_repeats(const Tensor& gradient, Geometry& window) {
  const Dims sizes = broadcast_sizes(gradient.sizes(), window.sizes);
  window = window.broadcast_to(sizes);
  Dims repeating;
  for (int64_t dim = 0; dim < window.rank(); ++dim) {
    if (window.sizes[dim] == 1 || (window.strides[dim] != 0 && window.sizes[dim] != 0)) continue;
    repeating.push_back(dim);
    window.sizes[dim] = 1;
  }
  return repeating.empty() ? expand(gradient, sizes) : sum(expand(widen(gradient), sizes), repeating);
}

}  // namespace

bool are_disjoint(const Geometry& a, const Geometry& b) {
  return a.numel() == 0 || b.numel() == 0 || are_apart(simplified(a), simplified(b));
}

bool may_repeat(const Geometry& window) {
  Size span = 1;
  for (Dims dims = long_dims(window); !dims.empty() && window.numel() > 0; dims.pop_back()) {
    if (window.strides[dims.back()] < span) return true;
    span += (window.sizes[dims.back()] - 1) * window.strides[dims.back()];
  }
  return false;
}

void GradientSum::add(const Geometry& window, const Tensor& gradient) {
  if (!gradient.defined() || gradient.is_zero() || window.numel() == 0 || gradient.numel() == 0) return;
  Geometry place{window.sizes, window.strides, window.offset - layout_.offset};
  check(place.offset >= 0 && place.offset + place.span() <= layout_.numel(),
        "a view that is differentiated reaches outside the tensor that it was taken from");
  Tensor term = cast(without_repeats(gradient, place), dtype_);
  if (may_repeat(place)) {  // As sliding windows do.
    const Dims all{layout_.numel()};
    term = scatter(full(all, 0, dtype_), {iota(all[0]).view(place)}, term, Combine::Add);
    place = Geometry::contiguous(all);
  }
  const Dims dims = long_dims(place);
  place = place.permuted(dims);
  term = term.view(term.geometry().permuted(dims));

  const auto same = std::ranges::find(terms_, simplified(place), [](const Term& t) { return simplified(t.window); });
  if (same == terms_.end()) {
    terms_.push_back({std::move(place), std::move(term)});
  } else if (const std::optional<Tensor> alike = try_view(term, same->window.sizes)) {
    same->gradient = same->gradient + *alike;
  } else {
    *same = {place, reshape(same->gradient, place.sizes) + term};
  }
}

void GradientSum::assemble() {
  const Geometry whole = Geometry{layout_.sizes, layout_.strides}.permuted(long_dims(layout_));
  std::vector<Term> parts = std::exchange(terms_, {});
  const auto is_whole = [&](const Term& term) { return term.window.numel() == whole.numel(); };
  std::ranges::copy_if(parts, std::back_inserter(terms_), is_whole);
  std::erase_if(parts, is_whole);
  // Parts that do not overlap are written into one buffer.
  while (!parts.empty()) {
    std::vector<Term> layer;
    Size covered;
    for (Term& part : std::exchange(parts, {})) {
      const bool fits =
          std::ranges::all_of(layer, [&](const Term& other) { return are_disjoint(part.window, other.window); });
      if (fits) covered += part.window.numel();
      (fits ? layer : parts).push_back(std::move(part));
    }
    const Tensor buffer = covered == whole.numel() ? empty(whole, dtype_) : full(whole, 0, dtype_);
    for (const Term& part : layer) copy_(buffer.view(part.window), part.gradient);
    add({whole.sizes, whole.strides, layout_.offset}, buffer);
  }
}

Tensor GradientSum::read(const Geometry& window) {
  const Geometry place{window.sizes, window.strides, window.offset - layout_.offset};
  const auto overlaps = [&](const Term& term) { return !are_disjoint(term.window, place); };
  const auto first = std::ranges::find_if(terms_, overlaps);
  if (first == terms_.end()) return zero_tensor(window.sizes, dtype_);

  if (std::ranges::count_if(terms_, overlaps) == 1 && simplified(first->window) == simplified(place)) {
    const Dims dims = long_dims(place);
    const Tensor sorted = reshape(first->gradient, place.permuted(dims).sizes);
    Geometry geometry{place.sizes, Dims(place.rank(), 1), sorted.offset()};
    for (int64_t i = 0; i < sorted.dim(); ++i) geometry.strides[dims[i]] = sorted.strides()[i];
    return sorted.view(std::move(geometry));
  }

  assemble();
  Term& all = terms_.front();
  if (std::optional<Geometry> moved = remap(place, all.window, all.gradient.geometry()))
    return all.gradient.view(std::move(*moved));
  all.gradient = contiguous(all.gradient);
  return all.gradient.view({place.sizes, place.strides, all.gradient.offset() + place.offset});
}

}  // namespace relight
