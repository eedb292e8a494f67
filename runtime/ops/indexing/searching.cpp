#include <cmath>

#include "runtime/ops/indexing/indexing.h"
#include "runtime/ops/indexing/sorting.h"

namespace relight {
namespace {

// Binary search.

void check_boundaries(bool do_fit, const Tensor& sorted, const Tensor& values) {
  check(do_fit, "the boundaries {} must be a vector, or have a row for each row of {}", sorted, values);
}

/// The dimensions that count the rows of `sorted` are the first ones of `values`.
Tensor search_shape(const Tensor& sorted, const Tensor& values) {
  check_boundaries(sorted.dim() > 0 && sorted.dim() <= values.dim() + 1 &&
                       std::equal(sorted.sizes().begin(), sorted.sizes().end() - 1, values.sizes().begin()),
                   sorted, values);
  return Tensor::meta(DType::Long, values.sizes());
}

Tensor search_kernel(const Tensor& sorted, const Tensor& values, bool right) {
  search_shape(sorted, values);
  const Elements<int64_t> boundaries = sort_keys(sorted);
  const Elements<int64_t> result = sort_keys(values);
  const bool may_be_nan = is_floating(sorted.dtype());
  const int64_t length = sorted.size(-1);
  const int64_t per_row = numel({values.sizes().begin() + sorted.dim() - 1, values.sizes().end()});
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    const std::span row = boundaries.subspan(i / per_row * length, length);
    const auto comes_before = [&, value = result[i]](int64_t boundary) {
      // No comparison with NaN holds, which sends PyTorch's search to the right.
      return (right ? boundary <= value : boundary < value) || (may_be_nan && std::max(boundary, value) == nan_key);
    };
    result[i] = std::ranges::partition_point(row, comes_before) - row.begin();
  }
  return result.tensor();
}

/// Both as tensors of their common type. Either may be a number.
std::pair<Tensor, Tensor> promoted(const IValue& a, const IValue& b) {
  const DType dtype = result_type(std::array{a, b});
  const auto convert = [&](const IValue& value) {
    return value.is_tensor() ? cast(value.to_tensor(), dtype) : Tensor::scalar(value.to_scalar(), dtype);
  };
  return {convert(a), convert(b)};
}

Tensor bucketize(const IValue& self, const Tensor& boundaries, bool as_int32, bool right) {
  const auto [sorted, values] = promoted(boundaries, self);
  check_boundaries(sorted.dim() == 1 || sorted.dim() == values.dim(), sorted, values);
  return cast(call<"relight::search">(sorted, values, right), as_int32 ? DType::Int : DType::Long);
}

Tensor searchsorted(const Tensor& sequence, const IValue& self, bool as_int32, bool right,
                    const std::optional<std::string>& side, const Tensor& sorter) {
  check(!side || side == "right" || (side == "left" && !right), "side must be 'left' or 'right', and agree with right");
  check(!sorter.defined() || sorter.sizes() == sequence.sizes(), "the sorter must have the sizes of {}", sequence);
  if (sorter.defined()) check_long_index(sorter);
  return bucketize(self, sorter.defined() ? gather_along(sequence, -1, sorter) : sequence, as_int32,
                   right || side == "right");
}

Tensor isin(const IValue& elements, const IValue& test_elements, bool /*assume_unique*/, bool invert) {
  for (const IValue& operand : {elements, test_elements})
    check(result_type(std::array{operand}) != DType::Bool, "it is not defined for bools");
  const auto with_dims = [](const IValue& operand) {
    return with_a_dim(operand.is_tensor() ? operand.to_tensor() : call<"prim::NumToTensor.Scalar">(operand));
  };
  // Only a number that is looked for gives way to the other operand's type.
  auto [values, candidates] = test_elements.is_tensor() ? promoted(with_dims(elements), with_dims(test_elements))
                                                        : promoted(elements, test_elements);
  values = view(values, elements.is_tensor() ? elements.to_tensor().sizes() : Dims());
  if (candidates.numel() == 0) return full(values.sizes(), invert, DType::Bool);
  const Tensor sorted = call<"aten::msort">(as_vector(candidates));
  // Leaving out the last candidate keeps every position in range.
  Tensor boundaries = slice(sorted, 0, 0, -1);
  if (is_floating(sorted.dtype())) boundaries = where(call<"aten::isnan">(boundaries), HUGE_VAL, boundaries);
  const Tensor nearest = gather(sorted, {call<"relight::search">(boundaries, values, false)});
  return invert ? nearest != values : nearest == values;
}

// Distinct elements.

using Triple = std::tuple<Tensor, Tensor, Tensor>;

/// Groups the equal rows of a matrix: all of them, in ascending order, or only `consecutive` ones.
/// Gives the first row of each group, the group of each row, and the size of each group.
Triple group_rows(const Tensor& matrix, bool consecutive) {
  const Elements<int64_t> keys = sort_keys(matrix);
  const int64_t width = matrix.size(1);
  const auto row = [&](int64_t number) { return keys.subspan(number * width, width); };
  const auto are_equal = [&, may_be_nan = !is_integral(matrix.dtype())](int64_t a, int64_t b) {
    return std::ranges::equal(row(a), row(b),
                              [&](int64_t x, int64_t y) { return x == y && (!may_be_nan || x != nan_key); });
  };
  const bool is_sorted = !consecutive && width > 0;
  const Elements<int64_t> order(is_sorted ? call<"relight::order">(select(matrix, 1, 0), false) : iota(matrix.size(0)));
  for (auto first = order.begin(); is_sorted && width > 1 && first != order.end();) {
    const auto end = std::find_if(first, order.end(), [&](int64_t other) { return row(other)[0] != row(*first)[0]; });
    std::sort(std::exchange(first, end), end, [&](int64_t a, int64_t b) {
      const auto [in_a, in_b] = std::ranges::mismatch(row(a), row(b));
      return in_a == row(a).end() ? a < b : *in_a < *in_b;
    });
  }

  std::vector<int64_t> firsts;
  std::vector<int64_t> groups(order.size());
  std::vector<int64_t> counts;
  for (const int64_t number : order) {
    if (firsts.empty() || !are_equal(firsts.back(), number)) {
      firsts.push_back(number);
      counts.push_back(0);
    }
    groups[number] = std::ssize(firsts) - 1;
    ++counts.back();
  }
  return {index_tensor(firsts), index_tensor(groups), index_tensor(counts)};
}

/// As in PyTorch, the inverse and the counts come whether or not they were asked for.
template <bool Consecutive>
Triple unique_slices(const Tensor& self, int64_t dim) {
  const int64_t count = self.size(dim);
  check(count == 0 || self.numel() > 0, "only the dimension {} may be empty, but the input is {}", dim, self);
  const Tensor rows = reshape(movedim(self, dim, 0), {count, count == 0 ? 0 : -1});
  const auto [firsts, inverse, counts] = call<"relight::group_rows", Triple>(rows, Consecutive);
  return {movedim(index_select(movedim(self, dim, 0), 0, firsts), 0, dim), inverse, counts};
}

template <bool Consecutive>
Triple unique_elements(const Tensor& self, bool wants_inverse, bool wants_counts) {
  const auto [values, inverse, counts] = unique_slices<Consecutive>(as_vector(self), 0);
  return {values, wants_inverse ? view(inverse, self.sizes()) : iota(0), wants_counts ? counts : iota(0)};
}

const Family family("searching", [](Library& library) {
  library.opaque("relight::search(Tensor sorted, Tensor values, bool right) -> Tensor", search_shape, search_kernel)
      .batched(BatchForm::Leading);
  library.composite(
      {"aten::bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor",
       "aten::bucketize.Scalar(Scalar self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor"},
      bucketize);
  library.composite({"aten::searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, bool "
                     "right=False, str? side=None, Tensor? sorter=None) -> Tensor",
                     "aten::searchsorted.Scalar(Tensor sorted_sequence, Scalar self, *, bool out_int32=False, bool "
                     "right=False, str? side=None, Tensor? sorter=None) -> Tensor"},
                    searchsorted);
  library.composite({"aten::isin.Tensor_Tensor(Tensor elements, Tensor test_elements, *, bool assume_unique=False, "
                     "bool invert=False) -> Tensor",
                     "aten::isin.Tensor_Scalar(Tensor elements, Scalar test_element, *, bool assume_unique=False, bool "
                     "invert=False) -> Tensor",
                     "aten::isin.Scalar_Tensor(Scalar element, Tensor test_elements, *, bool assume_unique=False, bool "
                     "invert=False) -> Tensor"},
                    isin);

  library.opaque("relight::group_rows(Tensor matrix, bool consecutive) -> (Tensor, Tensor, Tensor)", group_rows);
  library.composite("aten::_unique(Tensor self, bool sorted=True, bool return_inverse=False) -> (Tensor, Tensor)",
                    [](const Tensor& self, bool /*sorted*/, bool wants_inverse) {
                      const auto [values, inverse, counts] = unique_elements<false>(self, wants_inverse, false);
                      return std::pair(values, inverse);
                    });
  library.composite(
      "aten::_unique2(Tensor self, bool sorted=True, bool return_inverse=False, bool return_counts=False) -> (Tensor, "
      "Tensor, Tensor)",
      [](const Tensor& self, bool /*sorted*/, bool wants_inverse, bool wants_counts) {
        return unique_elements<false>(self, wants_inverse, wants_counts);
      });
  library.composite(
      "aten::unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, int? dim=None) -> "
      "(Tensor, Tensor, Tensor)",
      [](const Tensor& self, bool wants_inverse, bool wants_counts, std::optional<int64_t> dim) {
        const bool by_slices = dim && (*dim != 0 || self.dim() != 1);
        return by_slices ? unique_slices<true>(self, *dim) : unique_elements<true>(self, wants_inverse, wants_counts);
      });
  library.composite(
      "aten::unique_dim(Tensor self, int dim, bool sorted=True, bool return_inverse=False, bool return_counts=False) "
      "-> (Tensor, Tensor, Tensor)",
      unique_slices<false>);
  library.composite(
      "aten::unique_dim_consecutive(Tensor self, int dim, bool return_inverse=False, bool return_counts=False) -> "
      "(Tensor, Tensor, Tensor)",
      unique_slices<true>);
});

}  // namespace
}  // namespace relight
