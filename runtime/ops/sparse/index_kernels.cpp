#include <bit>
#include <numeric>

#include "ir/sizes/extents.h"
#include "runtime/ops/elements.h"

/// The C++ kernels that find the structure of sparse tensors. They see only indices, and check each.
namespace relight {
namespace {

using Integers = std::vector<int64_t>;

void check_within(int64_t index, int64_t size) {
  check(index >= 0 && index < size, "a sparse tensor has the index {} in a dimension of size {}", index, size);
}

Tensor order_shape(const Tensors& indices, const Dims& sizes) {
  check(!indices.empty() && indices.size() == sizes.size(), "each of the sizes {} needs one vector of indices", sizes);
  for (const Tensor& index : indices)
    check(index.sizes() == Dims{indices[0].numel()}, "the indices must be vectors of one length");
  return Tensor::meta(DType::Long, indices[0].sizes());
}

/// The row-major position of each entry.
Integers places_of(const Tensors& indices, const Dims& sizes) {
  const int64_t count = order_shape(indices, sizes).numel();
  numel(sizes);  // Refuses sizes whose places would overflow.
  require_room<std::array<int64_t, 3>>(count);
  Integers places(count);
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const Elements<const int64_t> index(indices[dim]);
    const int64_t size = sizes[dim];
    for (int64_t i = 0; i < count; ++i) {
      check_within(index[i], size);
      places[i] = (places[i] * size) + index[i];
    }
  }
  return places;
}

/// A stable radix sort. Its digits have about as many values as there are keys, while their counts fit in the cache.
Integers sorted_order(const Integers& keys) {
  Integers order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::is_sorted(keys)) return order;
  constexpr int64_t most_digit_bits = 17;
  const int64_t bits = std::bit_width(static_cast<uint64_t>(std::ranges::max(keys)));
  const int64_t passes = ceil_div(bits, std::min<int64_t>(std::bit_width(keys.size()), most_digit_bits));
  const int64_t digit_bits = ceil_div(bits, passes);
  const int64_t digits = int64_t{1} << digit_bits;
  Integers next(keys.size());
  for (int64_t shift = 0; shift < bits; shift += digit_bits) {
    checkpoint();
    const auto digit_of = [&](int64_t key) { return (key >> shift) & (digits - 1); };
    Integers starts(digits);
    for (const int64_t key : keys) ++starts[digit_of(key)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    for (const int64_t position : order) next[starts[digit_of(keys[position])]++] = position;
    order.swap(next);
  }
  return order;
}

Tensor sort_entries(const Tensors& indices, const Dims& sizes) {
  return index_tensor(sorted_order(places_of(indices, sizes)));
}

std::pair<Tensor, Tensor> group_entries(const Tensors& indices, const Dims& sizes) {
  const Integers places = places_of(indices, sizes);
  Integers firsts;
  const Elements<int64_t> numbers(Dims{std::ssize(places)});
  for (const int64_t position : sorted_order(places)) {
    if (firsts.empty() || places[position] != places[firsts.back()]) firsts.push_back(position);
    numbers[position] = std::ssize(firsts) - 1;
  }
  return {index_tensor(firsts), numbers.tensor()};
}

Tensor offsets_shape(const Tensor& /*index*/, Size size) {
  check(size >= 0, "the size cannot be {}", size);
  return Tensor::meta(DType::Long, Dims{bounded(size) + 1});
}

Tensor count_offsets(const Tensor& index, int64_t size, bool is_sorted) {
  const Elements<int64_t> offsets(offsets_shape(index, size).sizes());
  const Elements<const int64_t> lines(index);
  check(!is_sorted || std::ranges::is_sorted(lines),
        "the indices of a sparse tensor are marked as sorted, but are not");
  for (const int64_t line : lines) {
    check_within(line, size);
    ++offsets[line + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets.tensor();
}

Tensor lines_shape(const Tensor& offsets, Size count) {
  check(offsets.dim() > 0 && offsets.size(-1) > 0, "the offsets cannot be {}", offsets);
  Dims sizes = offsets.sizes();
  sizes.back() = count;
  return Tensor::meta(DType::Long, sizes);
}

Tensor expand_offsets(const Tensor& offsets, int64_t count) {
  const Elements<int64_t> lines(lines_shape(offsets, count).sizes());
  const Elements<const int64_t> all(offsets);
  const int64_t length = offsets.size(-1);
  for (int64_t batch = 0; batch < std::ssize(all) / length; ++batch) {
    const std::span<const int64_t> starts = all.subspan(batch * length, length);
    check(starts.front() == 0 && starts.back() == count && std::ranges::is_sorted(starts),
          "the offsets of a sparse tensor must rise from 0 to {}, the number of its values", count);
    for (int64_t line = 0; line + 1 < length; ++line)
      std::ranges::fill(lines.subspan((batch * count) + starts[line], starts[line + 1] - starts[line]), line);
  }
  return lines.tensor();
}

const Family family("sparse_index_kernels", [](Library& library) {
  library.opaque("relight::sort_entries(Tensor[] indices, int[] sizes) -> Tensor", order_shape, sort_entries)
      .checks_values();
  library.opaque("relight::group_entries(Tensor[] indices, int[] sizes) -> (Tensor, Tensor)", group_entries)
      .checks_values();
  library
      .opaque("relight::count_offsets(Tensor index, int size, bool is_sorted) -> Tensor", offsets_shape, count_offsets)
      .checks_values();
  library.opaque("relight::expand_offsets(Tensor offsets, int count) -> Tensor", lines_shape, expand_offsets)
      .checks_values();
});

}  // namespace
}  // namespace relight
