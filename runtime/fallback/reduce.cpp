#include "runtime/fallback/reduce.h"

#include <algorithm>
#include <cmath>

#include "ir/types/dtype_traits.h"
#include "runtime/fallback/cursor.h"

namespace relight {
namespace {

constexpr int64_t chunk_size = 256;

template <class T>
using Accumulator = std::conditional_t<std::is_same_v<T, float>, double, T>;

template <class T>
T fold(ReductionKind kind, T a, T b) {
  const bool is_sum = kind == ReductionKind::Sum;
  if constexpr (std::is_same_v<T, bool>) {
    return is_sum || kind == ReductionKind::Max ? a || b : a && b;
  } else if constexpr (std::is_same_v<T, Complex>) {
    check(kind <= ReductionKind::Product, "complex numbers have no order");
    return is_sum ? a + b : a * b;
  } else if (kind <= ReductionKind::Product) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    return static_cast<T>(is_sum ? Wrapping(a) + Wrapping(b) : Wrapping(a) * Wrapping(b));
  } else {
    return (kind == ReductionKind::Max ? a > b : a < b) || std::isnan(a) ? a : b;
  }
}

}  // namespace

Dims reduced_sizes(Dims sizes, const Dims& dims) {
  for (const int64_t dim : dims) sizes.at(dim) = 1;
  return sizes;
}

Scalar identity_of(ReductionKind kind, DType dtype) {
  if (kind <= ReductionKind::Product) return kind == ReductionKind::Product ? 1 : 0;
  const bool is_max = kind == ReductionKind::Max;
  if (dtype == DType::Bool) return !is_max;
  if (is_integral(dtype)) return is_max ? INT64_MIN : INT64_MAX;
  return is_max ? -HUGE_VAL : HUGE_VAL;
}

Tensor reduce(ReductionKind kind, const Tensor& input, const Dims& dims) {
  if (kind > ReductionKind::Product) check_ordered_as_long(input.dtype());
  const Tensor result = Tensor::empty(input.dtype(), reduced_sizes(input.sizes(), dims));
  Dims order;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (std::ranges::count(dims, dim) == 0) order.push_back(dim);
  }
  order.insert(order.end(), dims.begin(), dims.end());
  Cursor reader(input, input.geometry().permuted(order));
  Cursor writer(result);
  const int64_t results = result.numel();
  const int64_t length = results == 0 ? 0 : int64_t{input.numel()} / results;

  with_compute_type(input.dtype(), [&]<class T>(T identity) {
    identity_of(kind, input.dtype()).store(reinterpret_cast<std::byte*>(&identity), compute_type(input.dtype()));
    std::array<T, chunk_size> chunk;
    std::array<T, chunk_size> totals;
    std::span<const T> ready;
    int64_t unread = input.numel();
    const auto next = [&] {
      if (ready.empty()) {
        ready = std::span(chunk).first(std::min(unread, chunk_size));
        reader.read(chunk.data(), std::ssize(ready));
        unread -= std::ssize(ready);
      }
      return std::exchange(ready, ready.subspan(1)).front();
    };
    for (int64_t left = results; left > 0; left -= chunk_size) {
      const int64_t count = std::min(left, chunk_size);
      for (T& each : std::span(totals).first(count)) {
        Accumulator<T> total = identity;
        for (int64_t i = 0; i < length; ++i) total = fold<Accumulator<T>>(kind, total, next());
        each = static_cast<T>(total);
      }
      writer.write(totals.data(), count);
    }
  });
  return result;
}

}  // namespace relight
