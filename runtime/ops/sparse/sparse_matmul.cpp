#include "runtime/ops/sparse/sparse_matmul.h"

#include <algorithm>

#include "ir/budget.h"
#include "runtime/autograd/backward.h"
#include "runtime/cpp_function.h"
#include "runtime/ops/elements.h"

namespace relight {
namespace {

Tensor product_shape(const Tensor& dense, const Tensor& offsets, const Tensor& columns, const Tensor& values) {
  check_index(offsets);
  check_index(columns);
  check_same_dtype({values, dense});
  check(dense.dtype() != DType::Bool, "bool matrices cannot be multiplied");
  check(dense.dim() == 2 && offsets.dim() == 1 && offsets.numel() > 0 && columns.dim() == 1 &&
            values.sizes() == columns.sizes(),
        "the offsets {}, the columns {} and the values {} make no matrix to multiply with {}", offsets, columns, values,
        dense);
  return Tensor::meta(dense.dtype(), Dims{offsets.size(0) - 1, dense.size(1)});
}

Tensor reference(const Tensor& dense, const Tensor& offsets, const Tensor& columns, const Tensor& values) {
  const Tensor zeros = full(product_shape(dense, offsets, columns, values).sizes(), 0, dense.dtype());
  const Tensor terms = index_select(dense, 0, columns) * unsqueeze(values, 1);
  return scatter(zeros, {expand_offsets(offsets, values.size(0))}, terms, Combine::Add);
}

/// Unlike the reference, it keeps no row for each entry.
template <class T>
Tensor multiply(const Tensor& dense, const Tensor& offsets, const Tensor& columns, const Tensor& values) {
  const Elements<T> result(product_shape(dense, offsets, columns, values).sizes());
  const Elements<const int64_t> rows(expand_offsets(offsets, values.size(0)));
  const Elements<const int64_t> sources(columns);
  const Elements<const T> factors(values);
  const Elements<const T> right(dense);
  const int64_t depth = dense.size(0);
  const int64_t width = dense.size(1);
  constexpr size_t entries_per_step = 256;
  for (size_t entry = 0; entry < factors.size(); ++entry) {
    if (entry % entries_per_step == 0) checkpoint();
    check(sources[entry] >= 0 && sources[entry] < depth, "a sparse tensor has the index {} in a dimension of size {}",
          sources[entry], depth);
    const std::span<T> sums = result.subspan(rows[entry] * width, width);
    std::ranges::transform(sums, right.subspan(sources[entry] * width, width), sums.begin(),
                           [factor = factors[entry]](T sum, T element) { return sum + (factor * element); });
  }
  return result.tensor();
}

Tensor multiply_on_cpu(const Tensor& dense, const Tensor& offsets, const Tensor& columns, const Tensor& values) {
  if (dense.dtype() == DType::Float) return multiply<float>(dense, offsets, columns, values);
  return (dense.dtype() == DType::Double ? multiply<double> : reference)(dense, offsets, columns, values);
}

Tensor product_derivative(const Backward& backward) {
  const Tensor& gradient = backward.gradient;
  const Tensor columns = cast(backward.tensor(2), DType::Long);
  const Tensor rows = expand_offsets(backward.tensor(1), columns.size(0));
  if (backward.operand == 0) {
    const Dims sizes{backward[0].to_tensor().size(0), gradient.size(0)};
    return sparse_matmul({{columns, rows}, backward.tensor(3), sizes}, gradient);
  }
  return squeeze(sum(index_select(gradient, 0, rows) * index_select(backward.tensor(0), 0, columns), {1}), {1});
}

const Family family("sparse_matmul", [](Library& library) {
  library
      .contraction("relight::sparse_matmul(Tensor dense, Tensor offsets, Tensor columns, Tensor values) -> Tensor",
                   product_shape, reference)
      .checks_values()
      .derivative(product_derivative)
      .is(Primitive::SparseMatmul);
  library.impl("relight::sparse_matmul", DispatchKey::CPU, multiply_on_cpu);
});

}  // namespace

Tensor sparse_matmul(const Tensor& dense, const Tensor& offsets, const Tensor& columns, const Tensor& values) {
  check_same_dtype({values, dense});
  return cast(call<"relight::sparse_matmul">(widen(dense), offsets, columns, widen(values)), dense.dtype());
}

Tensor sparse_matmul(const Entries& matrix, const Tensor& dense) {
  const Lines rows(matrix);
  return sparse_matmul(dense, rows.offsets, rows.entries.indices[1], rows.entries.values);
}

}  // namespace relight
