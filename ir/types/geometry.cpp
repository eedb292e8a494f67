#include "ir/geometry.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

namespace relight {
namespace {

/// The dimensions of a row-major tensor, from the innermost on, as the next two functions take them.
auto inside_out(int64_t rank) { return std::views::reverse(std::views::iota(int64_t{0}, rank)); }

Size unless_overflown(std::optional<Size> result, const Dims& sizes) {
  if (!result) fail("the sizes {} overflow", sizes);
  return *result;
}

template <class Order>
Geometry dense_in(const Dims& sizes, const Order& dims) {
  Geometry result{.sizes = sizes, .strides = sizes};
  Size stride = 1;
  for (const int64_t dim : dims) {
    result.strides[dim] = stride;
    stride = unless_overflown(checked_product(stride, std::max<Size>(sizes[dim], 1)), sizes);
  }
  return result;
}

template <class Read>
Geometry with_plain_sizes(Geometry geometry, const Read& read) {
  for (Size& size : geometry.sizes) size = read(size);
  for (Size& stride : geometry.strides) stride = read(stride);
  geometry.offset = read(geometry.offset);
  return geometry;
}

template <class Order>
bool fills_span(const Geometry& geometry, const Order& dims) {
  if (std::ranges::find(geometry.sizes, 0) != geometry.sizes.end()) return true;
  Size expected = 1;
  for (const int64_t dim : dims) {
    // Asked in this order, a dimension in its place leaves no guard on whether its size is 1.
    const Size stride = geometry.strides[dim];
    if (!is_same(stride, expected) && geometry.sizes[dim] != 1 && stride != expected) return false;
    expected *= geometry.sizes[dim];
  }
  return true;
}

}  // namespace

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

Size numel(const Dims& sizes) {
  Size count = 1;
  for (const Size size : sizes) {
    check(size >= 0, "the sizes {} have a negative dimension", sizes);
    count = unless_overflown(checked_product(count, size), sizes);
  }
  return count;
}

std::span<const int64_t> as_integers(const Dims& dims) {
  static_assert(std::is_standard_layout_v<Size> && sizeof(Size) == sizeof(int64_t));
  if (std::ranges::any_of(dims, &Size::tape)) internal_error("variable sizes are read as an array");
  return {reinterpret_cast<const int64_t*>(dims.data()), dims.size()};
}

bool is_same(const Dims& a, const Dims& b) { return std::ranges::equal(a, b, {}, &Size::identity, &Size::identity); }

bool is_same(const Geometry& a, const Geometry& b) {
  return is_same(a.sizes, b.sizes) && is_same(a.strides, b.strides) && is_same(a.offset, b.offset);
}

bool Geometry::is_variable() const {
  return offset.is_variable() || std::ranges::any_of(sizes, &Size::is_variable) ||
         std::ranges::any_of(strides, &Size::is_variable);
}

Geometry Geometry::with(const SizeValues& values) const { return with_plain_sizes(*this, values); }

Geometry Geometry::hint() const { return with_plain_sizes(*this, std::mem_fn(&Size::hint)); }

Dims identity_order(int64_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Dims channels_last_order(int64_t rank) {
  Dims order = identity_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Geometry Geometry::contiguous(const Dims& sizes) { return dense_in(sizes, inside_out(std::ssize(sizes))); }

Geometry Geometry::channels_last(const Dims& sizes) { return dense(sizes, channels_last_order(std::ssize(sizes))); }

Geometry Geometry::dense(const Dims& sizes, const Dims& order) { return dense_in(sizes, std::views::reverse(order)); }

Size Geometry::span() const {
  Size count = 1;
  for (int64_t dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] == 0) return 0;
    const std::optional<Size> reach = checked_product(sizes[dim] - 1, strides[dim]);
    const std::optional<Size> sum = reach ? checked_sum(count, *reach) : std::nullopt;
    if (!sum) fail("the sizes {} and strides {} overflow", sizes, strides);
    count = *sum;
  }
  return count;
}

bool Geometry::is_dense_in(const Dims& order) const { return fills_span(*this, std::views::reverse(order)); }

bool Geometry::is_contiguous() const { return fills_span(*this, inside_out(rank())); }

bool Geometry::is_dense() const { return (!is_variable() && is_contiguous()) || is_dense_in(order()); }

bool Geometry::is_always_dense() const {
  return is_variable() ? numel() == 0 || Geometry{sizes, strides}.is_equivalent(dense(sizes, order())) : is_dense();
}

bool Geometry::is_equivalent(const Geometry& other) const {
  if (sizes != other.sizes || offset != other.offset) return false;
  for (int64_t dim = 0; dim < rank(); ++dim) {
    if (is_same(strides[dim], other.strides[dim]) || (!sizes[dim].is_variable() && sizes[dim] <= 1)) continue;
    if (sizes[dim].hint() <= 1 || !assume_equal(strides[dim], other.strides[dim])) return false;
  }
  return true;
}

Dims Geometry::order() const {
  Dims dims = identity_order(rank());
  // On a tie, one of the two has size 1 and can go anywhere. Inside is where `dense` would have put it.
  const auto rank_of = [&](int64_t dim) {
    return std::tuple(strides[dim].hint(), sizes[dim].hint() != 1, !is_same(sizes[dim], 1), -dim);
  };
  std::ranges::sort(dims, std::greater(), rank_of);
  // The guards allow ties, so that the order also serves where a size becomes 1.
  std::optional<Size> outer;
  for (const int64_t dim : dims) {
    if (is_same(sizes[dim], 1)) continue;
    if (outer) assume_below(strides[dim], *outer + 1);
    outer = strides[dim];
  }
  return dims;
}

Dims Geometry::preferred_order() const { return is_contiguous() ? identity_order(rank()) : order(); }

Geometry Geometry::broadcast_to(const Dims& target) const {
  const int64_t added = std::ssize(target) - rank();
  check(added >= 0, "the sizes {} cannot be broadcast to {}", sizes, target);
  Geometry result{.sizes = target, .strides = Dims(target.size(), 0), .offset = offset};
  for (int64_t dim = 0; dim < rank(); ++dim) {
    if (is_same(sizes[dim], 1) && target[added + dim].is_variable()) continue;
    if (sizes[dim] == target[added + dim]) {
      result.strides[added + dim] = strides[dim];
    } else {
      check(sizes[dim] == 1, "the sizes {} cannot be broadcast to {}", sizes, target);
    }
  }
  return result;
}

Geometry Geometry::permuted(const Dims& order) const {
  Geometry result{.offset = offset};
  for (const int64_t dim : order) {
    result.sizes.push_back(sizes[dim]);
    result.strides.push_back(strides[dim]);
  }
  return result;
}

Dims broadcast_sizes(const Dims& a, const Dims& b) {
  const bool a_is_longer = a.size() >= b.size();
  Dims result = a_is_longer ? a : b;
  const Dims& shorter = a_is_longer ? b : a;
  const size_t added = result.size() - shorter.size();
  for (size_t dim = 0; dim < shorter.size(); ++dim) {
    Size& size = result[added + dim];
    const Size other = shorter[dim];
    if (is_same(other, 1) || (!is_same(size, 1) && assume_equal(size, other))) continue;
    if (size == 1) {
      size = other;
    } else {
      check(other == 1, "the sizes {} and {} do not broadcast: they differ in dimension {}", a, b, added + dim);
    }
  }
  return result;
}

namespace {

/// Dimensions that are adjacent in both layouts, taken as one digit of an element's position.
struct Digit {
  Size size;
  Size from_stride;
  Size to_stride;
  Size lowest;  ///< The range of this digit over the view.
  Size highest;
};

using Digits = boost::container::small_vector<Digit, 6>;

Digits digits_of(const Geometry& from, const Geometry& to) {
  Digits digits;
  for (const int64_t dim : from.order()) {
    const Size size = from.sizes[dim];
    if (is_same(size, 1)) continue;
    Digit digit{.size = size, .from_stride = from.strides[dim], .to_stride = to.strides[dim]};
    if (!digits.empty() && digits.back().to_stride == digit.to_stride * size) {
      digit.size *= digits.back().size;
      digits.pop_back();
    }
    digits.push_back(digit);
  }
  return digits;
}

}  // namespace

std::optional<Geometry> remap(const Geometry& view, const Geometry& from, const Geometry& to) {
  Geometry result{.sizes = view.sizes, .strides = Dims(view.sizes.size(), 0), .offset = to.offset};
  if (view.numel() == 0) return result;

  // Write the offset and each stride in `from`'s digits. The view carries over if no digit ever overflows.
  Digits digits = digits_of(from, to);
  Size start = view.offset - from.offset;
  for (Digit& digit : digits) {
    digit.lowest = digit.highest = start / digit.from_stride;
    start %= digit.from_stride;
    result.offset += digit.lowest * digit.to_stride;
  }
  for (int64_t dim = 0; dim < view.rank(); ++dim) {
    if (is_same(view.sizes[dim], 1)) continue;
    Size stride = view.strides[dim];
    for (Digit& digit : digits) {
      const Size step = stride / digit.from_stride;
      stride %= digit.from_stride;
      (step < 0 ? digit.lowest : digit.highest) += step * (view.sizes[dim] - 1);
      result.strides[dim] += step * digit.to_stride;
    }
  }
  const auto overflows = [](const Digit& digit) { return digit.lowest < 0 || digit.highest >= digit.size; };
  if (std::ranges::any_of(digits, overflows)) return std::nullopt;
  return result;
}

}  // namespace relight
