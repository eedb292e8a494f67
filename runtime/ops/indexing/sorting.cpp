#include "runtime/ops/indexing/sorting.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "runtime/fallback/shared_work.h"
#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

/// `Bits` is the signed integer that is as wide as `value`.
template <class Bits, class Float>
int64_t key_of(Float value) {
  const auto bits = std::bit_cast<Bits>(value);
  const Bits sign = bits >> std::numeric_limits<Bits>::digits;  // A branch on it could not be predicted.
  return std::isnan(value) ? nan_key : ((bits & std::numeric_limits<Bits>::max()) ^ sign) - sign;
}

// Primitives. Each gives positions along the last dimension.

struct Entry {
  int64_t key;
  int64_t position;

  auto operator<=>(const Entry&) const = default;
};
using Row = std::vector<Entry>;

constexpr auto by_key = [](const Entry& a, const Entry& b) { return a.key < b.key; };

/// Sorts by one byte of the keys after another, from the lowest. It skips those in which no two differ, such as the
/// high bytes of indices.
void sort_by_bytes(Row& row) {
  constexpr int byte_bits = 8;
  constexpr uint64_t byte_mask = 0xFF;
  const auto least = static_cast<uint64_t>(std::ranges::min(row, by_key).key);
  const auto excess = [least](const Entry& entry) { return static_cast<uint64_t>(entry.key) - least; };
  uint64_t used_bits = 0;
  for (const Entry& entry : row) used_bits |= excess(entry);

  Row sorted(row.size());
  for (int shift = std::countr_zero(used_bits); std::cmp_less(shift, std::bit_width(used_bits)); shift += byte_bits) {
    const auto digit = [&](const Entry& entry) { return (excess(entry) >> shift) & byte_mask; };
    std::array<size_t, byte_mask + 1> starts{};
    for (const Entry& entry : row) ++starts[digit(entry)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const Entry& entry : row) sorted[starts[digit(entry)]++] = entry;
    row.swap(sorted);
  }
}

/// The entries of one row of a tensor.
struct Entries {
  int64_t size() const { return std::ssize(keys); }
  Entry operator[](int64_t position) const { return {.key = keys[position] ^ flipped_bits, .position = position}; }
  /// The first position from `start` on whose key is less than `bound`, or else the size.
  int64_t find_below(int64_t bound, int64_t start) const {
    const auto is_below = [bound, flip = flipped_bits](int64_t key) { return (key ^ flip) < bound; };
    return std::find_if(keys.begin() + start, keys.end(), is_below) - keys.begin();
  }
  /// Makes `row` the first `count` of them.
  void copy_to(Row& row, int64_t count) const {
    row.resize(count);
    for (int64_t i = 0; i < count; ++i) row[i] = (*this)[i];
  }

  std::span<const int64_t> keys;
  int64_t flipped_bits;
};

/// Up to this length, comparing all pairs costs less than the branches of a sort, which cannot be predicted.
constexpr int64_t most_counted = 32;

/// Puts each entry after as many as come before it.
void sort_by_counting(const Entries& entries, Row& row) {
  std::array<int64_t, most_counted> keys{};
  std::array<uint8_t, most_counted> ties{};  // How many entries of each rank have been placed.
  const int64_t size = entries.size();
  for (int64_t i = 0; i < size; ++i) keys[i] = entries[i].key;
  row.resize(size);
  for (int64_t i = 0; i < size; ++i) {
    int64_t rank = 0;
    for (int64_t other = 0; other < size; ++other) rank += keys[other] < keys[i] ? 1 : 0;
    row[rank + ties[rank]++] = {keys[i], i};
  }
}

void sort_stably(const Entries& entries, Row& row) {
  if (entries.size() <= most_counted) return sort_by_counting(entries, row);
  entries.copy_to(row, entries.size());
  constexpr size_t least_for_bytes = 64;
  row.size() < least_for_bytes ? std::sort(row.begin(), row.end()) : sort_by_bytes(row);
}

Tensor positions_shape(const Tensor& self, Size count) {
  check(!is_complex(self.dtype()), "complex numbers have no order");
  check(count >= 0 && count <= self.size(-1), "selected index k out of range: {} of {} elements", count, self.size(-1));
  Dims sizes = self.sizes();
  sizes.back() = count;
  return Tensor::meta(DType::Long, sizes);
}

/// The positions of the `count` entries that `arrange` puts first in its row.
Tensor first_positions(const Tensor& self, int64_t count, bool descending,
                       const std::function<void(const Entries&, Row&)>& arrange) {
  const Elements<int64_t> positions(positions_shape(self, count).sizes());
  if (positions.empty()) return positions.tensor();
  const Elements<int64_t> keys = sort_keys(self);
  const int64_t length = self.size(-1);
  constexpr int64_t cycles_per_entry = 20;
  share_work(std::ssize(positions) / count, length * cycles_per_entry, [&](int64_t begin, int64_t end) {
    Row row;
    for (int64_t i = begin; i < end; ++i) {
      arrange({keys.subspan(i * length, length), descending ? -1 : 0}, row);
      std::ranges::transform(std::span(row).first(count), positions.begin() + (i * count), &Entry::position);
    }
  });
  return positions.tensor();
}

Tensor order_kernel(const Tensor& self, bool descending) {
  return first_positions(self, self.size(-1), descending, sort_stably);
}

/// Does what `std::partial_sort` would, without a copy of all entries.
void sort_least(const Entries& entries, int64_t count, Row& heap) {
  entries.copy_to(heap, count);
  std::ranges::make_heap(heap, by_key);
  for (int64_t i = entries.find_below(heap.front().key, count); i < entries.size();
       i = entries.find_below(heap.front().key, i + 1)) {
    heap.push_back(entries[i]);  // It takes the place of the greatest.
    std::ranges::pop_heap(heap, by_key);
    heap.pop_back();
  }
  std::ranges::sort_heap(heap, by_key);
}

/// Sorts a short row, and returns whether none of the first `count` entries is equal to another.
bool sort_without_ties(const Entries& entries, int64_t count, Row& row) {
  if (entries.size() > most_counted) return false;
  sort_by_counting(entries, row);
  const auto end = row.begin() + std::min(count + 1, entries.size());
  return std::ranges::adjacent_find(row.begin(), end, {}, &Entry::key) == end;
}

/// Which of several equal elements come first is unspecified. These standard algorithms, chosen by this threshold,
/// pick the ones that PyTorch does.
Tensor top_kernel(const Tensor& self, int64_t count, bool largest, bool sorted) {
  return first_positions(self, count, largest, [&](const Entries& entries, Row& row) {
    if (sorted && sort_without_ties(entries, count, row)) return;
    if (count * 64 <= entries.size()) return sort_least(entries, count, row);
    entries.copy_to(row, entries.size());
    const auto end = row.begin() + count;
    std::nth_element(row.begin(), end - 1, row.end(), by_key);
    if (sorted) std::sort(row.begin(), end - 1, by_key);
  });
}

/// Moves the keys for which `holds` to the front, and returns their count. It has no branch that depends on them.
template <class Predicate>
int64_t move_to_front(std::span<int64_t> keys, Predicate holds) {
  int64_t count = 0;
  for (int64_t& key : keys) {
    const bool is_moved = holds(key);
    std::swap(key, keys[count]);
    count += is_moved ? 1 : 0;
  }
  return count;
}

/// The key that a sort would put at `rank`. It shuffles `keys`.
int64_t select_key(std::span<int64_t> keys, int64_t rank) {
  // Pivots that are poor again and again leave the rest to the standard algorithm.
  for (int rounds = 2 * std::bit_width(keys.size()); rounds > 0 && keys.size() > 1; --rounds) {
    const auto [low, high] = std::minmax(keys.front(), keys.back());
    const int64_t pivot = std::clamp(keys[keys.size() / 2], low, high);
    int64_t passed = move_to_front(keys, [pivot](int64_t key) { return key < pivot; });
    if (rank < passed) {
      keys = keys.first(passed);
      continue;
    }
    if (passed == 0) {
      passed = move_to_front(keys, [pivot](int64_t key) { return key == pivot; });
      if (rank < passed) return pivot;
    }
    keys = keys.subspan(passed);
    rank -= passed;
  }
  std::ranges::nth_element(keys, keys.begin() + rank);
  return keys[rank];
}

/// The position of the key that a stable sort would put at `rank`.
int64_t position_at_rank(std::span<const int64_t> keys, int64_t rank, std::vector<int64_t>& scratch) {
  check(rank >= 0 && rank < std::ssize(keys), "the rank {} is not among {} elements", rank, keys.size());
  scratch.assign(keys.begin(), keys.end());
  const int64_t selected = select_key(scratch, rank);
  auto position = std::ranges::find(keys, selected);
  for (rank -= std::ranges::count_if(keys, [&](int64_t key) { return key < selected; }); rank > 0; --rank)
    position = std::find(position + 1, keys.end(), selected);
  return position - keys.begin();
}

Tensor selection_shape(const Tensor& self, const Tensor& ranks) {
  Tensor positions = positions_shape(self, 1);
  check(ranks.sizes() == positions.sizes(), "the ranks {} do not fit the rows of {}", ranks, self);
  return positions;
}

/// What `order_kernel` would give at one rank in each row.
Tensor select_kernel(const Tensor& self, const Tensor& ranks) {
  selection_shape(self, ranks);
  const Elements<int64_t> positions(ranks);
  const Elements<int64_t> keys = sort_keys(self);
  const int64_t length = self.size(-1);
  constexpr int64_t cycles_per_key = 10;
  share_work(std::ssize(positions), length * cycles_per_key, [&](int64_t begin, int64_t end) {
    std::vector<int64_t> scratch;
    for (int64_t i = begin; i < end; ++i)
      positions[i] = position_at_rank(keys.subspan(i * length, length), positions[i], scratch);
  });
  return positions.tensor();
}

/// The last position of the smallest of the most frequent values.
Tensor mode_kernel(const Tensor& self) {
  return first_positions(self, 1, false, [](const Entries& entries, Row& row) {
    sort_stably(entries, row);
    std::span<Entry> longest;
    for (auto start = row.begin(); start != row.end();) {
      const std::span<Entry> run(start, std::upper_bound(start, row.end(), *start, by_key));
      if (run.size() > longest.size()) longest = run;
      start += std::ssize(run);
    }
    row.front() = longest.back();
  });
}

// Operators.

using ValuesAndIndices = std::pair<Tensor, Tensor>;

Tensor order(const Tensor& rows, bool descending = false) { return call<"relight::order">(rows, descending); }

/// The elements along `dim` at the positions that `choose` gives, when it is shown that dimension last.
ValuesAndIndices pick(const Tensor& self, int64_t dim, const std::function<Tensor(const Tensor&)>& choose) {
  const Tensor source = with_a_dim(self);
  Tensor indices = packed(movedim(choose(movedim(source, dim, -1)), -1, dim));
  if (self.dim() == 0 && indices.numel() == 1) indices = view(indices, {});
  return {gather_along(self, dim, indices), indices};
}

ValuesAndIndices pick_one(const Tensor& self, int64_t dim, bool keep,
                          const std::function<Tensor(const Tensor&)>& choose) {
  check(with_a_dim(self).size(dim) > 0, "the reduced dimension {} must not be empty", dim);
  const auto [values, indices] = pick(self, dim, choose);
  return keep ? std::pair(values, indices) : std::pair(squeeze(values, {dim}), squeeze(indices, {dim}));
}

ValuesAndIndices sort(const Tensor& self, int64_t dim, bool descending) {
  const auto [values, indices] = pick(self, dim, [&](const Tensor& rows) { return order(rows, descending); });
  return {in_layout_of_clone(self, values), in_layout_of_clone(self, indices)};
}

ValuesAndIndices topk(const Tensor& self, Size k, int64_t dim, bool largest, bool sorted) {
  no_bools(self);
  return pick(self, dim, [&](const Tensor& rows) { return call<"relight::top">(rows, k, largest, sorted); });
}

ValuesAndIndices kthvalue(const Tensor& self, Size k, int64_t dim, bool keep) {
  no_bools(self);
  return pick_one(self, dim, keep, [&](const Tensor& rows) {
    check(k >= 1 && k <= rows.size(-1), "selected number k out of range: {} of {} elements", k, rows.size(-1));
    return call<"relight::select">(rows, full(positions_shape(rows, 1).sizes(), k - 1, DType::Long));
  });
}

/// How many elements of each row are not NaN. Sorting puts those first.
Tensor count_numbers(const Tensor& rows) {
  return rows.size(-1) - sum(cast(call<"aten::isnan">(rows), DType::Long), {-1});
}

/// The lower of the two middle elements, or else the first NaN.
template <bool SkipsNan>
ValuesAndIndices median(const Tensor& self, int64_t dim, bool keep) {
  no_bools(self);
  return pick_one(self, dim, keep, [](const Tensor& rows) {
    const Size size = rows.size(-1);
    const Tensor numbers = count_numbers(rows);
    const Tensor rank = SkipsNan ? call<"aten::floor_divide.Scalar">(where(numbers == 0, size, numbers) - 1, 2)
                                 : where(numbers < size, numbers, (size - 1) / 2);
    return call<"relight::select">(rows, rank);
  });
}

template <bool SkipsNan>
Tensor median_of_all(const Tensor& self) {
  if (self.numel() == 0) return cast(full(Dims(), NAN, DType::Float), self.dtype());
  return median<SkipsNan>(as_vector(self), 0, false).first;
}

/// The elements of sorted rows at `ranks`, which may lie between two.
Tensor at_ranks(const Tensor& sorted, const Tensor& ranks, const std::string& interpolation) {
  const auto at = [&](const Tensor& whole) { return gather_along(sorted, -1, cast(whole, DType::Long)); };
  const Tensor below = call<"aten::floor">(ranks);
  const Tensor above = call<"aten::ceil">(ranks);
  if (interpolation == "lower") return at(below);
  if (interpolation == "higher") return at(above);
  if (interpolation == "nearest") return at(call<"aten::round">(ranks));
  if (interpolation == "midpoint") return call<"aten::lerp.Scalar">(at(below), at(above), 0.5);
  check(interpolation == "linear", "unknown interpolation '{}'", interpolation);
  return call<"aten::lerp.Tensor">(at(below), at(above), ranks - below);
}

template <bool SkipsNan>
Tensor quantile(const Tensor& self, const IValue& fraction, std::optional<int64_t> dim, bool keep,
                const std::string& interpolation) {
  check(self.numel() > 0 && is_floating(self.dtype()), "it needs a non-empty floating-point tensor, not {}", self);
  const Tensor q = fraction.is_tensor() ? fraction.to_tensor() : Tensor::scalar(fraction.to_scalar(), self.dtype());
  check(q.dim() <= 1 && q.dtype() == self.dtype(), "q must be a number or a vector of {}, but is {}", self.dtype(), q);
  check(item(call<"aten::all">((q >= 0) & (q <= 1))).to_bool(), "each quantile must be from 0 to 1");

  const Tensor sorted = sort(dim ? movedim(with_a_dim(self), *dim, -1) : as_vector(self), -1, false).first;
  const Size last = sorted.size(-1) - 1;
  const Tensor numbers = count_numbers(sorted);
  const Tensor ranks = with_a_dim(q) * call<"aten::clamp_min">(numbers - 1, 0);
  const Tensor result = at_ranks(sorted, SkipsNan ? ranks : where(numbers <= last, last, ranks), interpolation);

  Dims sizes = q.sizes();
  for (int64_t each = 0; each < self.dim(); ++each) {
    const bool is_reduced = !dim || each == wrap_dim(*dim, self.dim());
    if (keep || !is_reduced) sizes.push_back(is_reduced ? Size(1) : self.size(each));
  }
  return view(movedim(result, -1, 0), sizes);
}

using Ignored = const IValue&;

const Family family("sorting", [](Library& library) {
  library
      .opaque(
          "relight::order(Tensor self, bool descending) -> Tensor",
          [](const Tensor& self) { return positions_shape(self, self.size(-1)); }, order_kernel)
      .batched(BatchForm::Leading);
  library
      .opaque("relight::top(Tensor self, int count, bool largest, bool sorted) -> Tensor", positions_shape, top_kernel)
      .batched(BatchForm::Leading);
  library
      .opaque(
          "relight::mode(Tensor self) -> Tensor", [](const Tensor& self) { return positions_shape(self, 1); },
          mode_kernel)
      .batched(BatchForm::Leading);
  library.opaque("relight::select(Tensor self, Tensor ranks) -> Tensor", selection_shape, select_kernel)
      .batched(BatchForm::Leading);

  library
      .composite("aten::sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)", sort)
      .quantized(QuantizedForm::Integers);
  library
      .composite(
          "aten::sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) -> (Tensor values, "
          "Tensor "
          "indices)",
          [](const Tensor& self, Ignored, int64_t dim, bool descending) { return sort(self, dim, descending); })
      .quantized(QuantizedForm::Integers);
  library.composite(
      "aten::argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor",
      [](const Tensor& self, int64_t dim, bool descending) { return sort(self, dim, descending).second; });
  library.composite(
      "aten::argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) -> Tensor",
      [](const Tensor& self, Ignored, int64_t dim, bool descending) { return sort(self, dim, descending).second; });
  library.composite("aten::msort(Tensor self) -> Tensor",
                    [](const Tensor& self) { return sort(self, 0, false).first; });
  library
      .composite(
          "aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, "
          "Tensor "
          "indices)",
          topk)
      .quantized(QuantizedForm::Integers);
  library.composite(
      "aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)",
      kthvalue);
  library.composite("aten::mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)",
                    [](const Tensor& self, int64_t dim, bool keep) {
                      return pick_one(self, dim, keep, [](const Tensor& rows) { return call<"relight::mode">(rows); });
                    });

  library.composite("aten::median(Tensor self) -> Tensor", median_of_all<false>);
  library.composite("aten::median.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
                    median<false>);
  library.composite("aten::nanmedian(Tensor self) -> Tensor", median_of_all<true>);
  library.composite("aten::nanmedian.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
                    median<true>);
  library.composite({"aten::quantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, str "
                     "interpolation=\"linear\") -> Tensor",
                     "aten::quantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, *, str "
                     "interpolation=\"linear\") -> Tensor"},
                    quantile<false>);
  library.composite({"aten::nanquantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, str "
                     "interpolation=\"linear\") -> Tensor",
                     "aten::nanquantile.scalar(Tensor self, float q, int? dim=None, bool keepdim=False, *, str "
                     "interpolation=\"linear\") -> Tensor"},
                    quantile<true>);
});

}  // namespace

Elements<int64_t> sort_keys(const Tensor& self) {
  check(!is_complex(self.dtype()), "complex numbers have no order");
  if (is_integral(self.dtype())) {
    Elements<int64_t> keys(self);
    if (self.dtype() == DType::UInt64) std::ranges::for_each(keys, [](int64_t& key) { key ^= INT64_MIN; });
    return keys;
  }
  Elements<int64_t> keys(self.sizes());
  if (self.dtype() == DType::Double) {
    std::ranges::transform(Elements<const double>(self), keys.begin(), [](double x) { return key_of<int64_t>(x); });
  } else {
    std::ranges::transform(Elements<const float>(self), keys.begin(), [](float x) { return key_of<int32_t>(x); });
  }
  return keys;
}

}  // namespace relight
