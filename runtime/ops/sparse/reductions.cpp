#include "runtime/ops/reduction/reductions.h"

#include <cmath>
#include <ranges>

#include "runtime/autograd/backward.h"
#include "runtime/ops/sparse/layouts.h"
#include "runtime/ops/sparse/serving.h"

/// Sums, norms and softmax of sparse tensors.
namespace relight {
namespace {

/// Reduces the values of the first argument, which serves wherever zeros change nothing.
IValue reduce_values(const Operator& op, Args args) {
  std::vector<IValue> dense(args.begin(), args.end());
  dense[0] = values_of(coalesce(args[0].to_tensor()));
  return op.call(dense);
}

/// Floats need no coalescing, which would end the region.
Tensor total(const Tensor& self, OptionalDType dtype) {
  const bool is_linear = !is_integral(self.dtype()) && !is_integral(dtype.value_or(self.dtype()));
  return call<"aten::sum">(values_of(is_linear ? self : coalesce(self)), dtype);
}

Tensor norm(const Tensor& self, const IValue& p, const Dims& dims, bool keeps_dims) {
  check(!keeps_dims && std::ssize(wrap_dims(chosen_dims(self, dims), self.dim())) == self.dim(),
        "the norm of a sparse tensor must reduce all dimensions, and keep none");
  return call<"aten::norm.Scalar">(values_of(coalesce(self)), p.is_none() ? IValue(2) : p);
}

/// The result is dense if no sparse dimension is left.
Tensor sum_over(const Tensor& self, const Dims& dims, OptionalDType dtype) {
  Entries entries = Entries::of(cast(self, dtype.value_or(self.dtype())));
  const Dims summed = wrap_dims(dims, self.dim());
  for (const int64_t dim : std::views::reverse(summed)) {
    if (dim < entries.sparse_dims()) {
      entries.indices.erase(entries.indices.begin() + dim);
      entries.order = Entries::Order::Any;
    } else {
      const Dims along{entries.value_dim(dim)};
      entries.values = cast(squeeze(sum(widen(entries.values), along), along), entries.values.dtype());
    }
    entries.sizes.erase(entries.sizes.begin() + dim);
  }
  if (entries.indices.empty()) return added_to(Tensor::scalar(0, entries.values.dtype()), entries);
  return stored(coalesced(entries));
}

/// Combines only the stored elements of a compressed matrix.
template <Combine How>
Tensor reduce_matrix(const Tensor& self, const OptionalDims& dims, bool keeps_dims, OptionalDType dtype) {
  check(keeps_dims, "a reduction of a compressed sparse tensor needs keepdim=True");
  Entries entries = Entries::of(self);
  check(entries.sparse_dims() == 2 && self.dim() == 2, "it needs a matrix without dense dimensions, but got {}", self);
  entries.values = accumulated(entries.values, dtype);
  entries.order = Entries::Order::Any;
  for (const int64_t dim : wrap_dims(chosen_dims(self, dims), 2)) {
    entries.indices[dim] = entries.zero_index();
    entries.sizes[dim] = 1;
  }
  const DType result_type = dtype.value_or(entries.values.dtype());
  return cast(stored_like(self, coalesced(entries, How)), result_type);
}

Tensor sum_along(const Tensor& self, const OptionalDims& dims, bool keeps_dims, OptionalDType dtype) {
  if (!wraps(self, Parts::Kind::Coo)) return reduce_matrix<Combine::Add>(self, dims, keeps_dims, dtype);
  if (!dtype && is_integral(self.dtype())) dtype = DType::Long;
  const Dims summed = wrap_dims(chosen_dims(self, dims), self.dim());
  Tensor result = sum_over(self, summed, dtype);
  for (const int64_t dim : keeps_dims ? summed : Dims()) result = call<"aten::unsqueeze">(result, dim);
  return result;
}

/// Numbers the lines that run along the sparse dimension `dim`. Returns the line of each entry, and a bound on them.
std::pair<Tensor, Size> lines_along(Entries entries, int64_t dim) {
  entries.indices.erase(entries.indices.begin() + dim);
  entries.sizes.erase(entries.sizes.begin() + dim);
  if (entries.sparse_dims() == 1) return {entries.indices[0], entries.sizes[0]};
  const Groups groups(entries);
  return {groups.numbers, groups.firsts.size(0)};
}

/// A place without an entry counts as minus infinity.
template <bool TakesLog>
Tensor softmax(const Tensor& self, int64_t dim, OptionalDType dtype) {
  const Tensor input = coalesce(cast(self, dtype.value_or(self.dtype())));
  check(is_floating(input.dtype()) && input.dim() > 0, "it needs floats with a dimension, but got {}", input);
  const Entries entries = Entries::of(input);
  dim = wrap_dim(dim, self.dim());
  if (dim >= entries.sparse_dims()) {
    const int64_t along = entries.value_dim(dim);
    return with_values(input, TakesLog ? call<"aten::log_softmax.int">(entries.values, along)
                                       : call<"aten::softmax.int">(entries.values, along));
  }
  const auto [lines, count] = lines_along(entries, dim);
  const auto of_line = [&](const Tensor& terms, double start, Combine combine) {
    const Tensor results = scatter(full(entries.value_sizes(count), start, terms.dtype()), {lines}, terms, combine);
    return index_select(results, 0, lines);
  };
  const Tensor x = widen(entries.values);
  const Tensor shifted = x - of_line(detach(x), -HUGE_VAL, Combine::Max);
  const Tensor powers = exp(shifted);
  const Tensor sums = of_line(powers, 0, Combine::Add);
  return with_values(input, cast(TakesLog ? shifted - log(sums) : powers / sums, input.dtype()));
}

template <bool TakesLog>
void define_softmax(Library& library, std::string_view name) {
  sparse_composite(library, fmt::format("aten::{}.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", name),
                   softmax<TakesLog>);
  sparse_composite(library, fmt::format("aten::{}(Tensor self, int dim, bool half_to_float) -> Tensor", name),
                   [](const Tensor& self, int64_t dim, bool widens) {
                     return softmax<TakesLog>(self, dim, widens ? DType::Float : self.dtype());
                   });
}

void define_sums(Library& library) {
  serve_sparse(library, {"aten::sum"}, total);
  serve_sparse(library, {"aten::sum.dim_IntList"}, sum_along);
  sparse_composite(library, "aten::_sparse_sum(Tensor self) -> Tensor",
                   [](const Tensor& self) { return total(self, std::nullopt); });
  sparse_composite(library, "aten::_sparse_sum.dtype(Tensor self, *, ScalarType dtype) -> Tensor", total);
  sparse_composite(library, "aten::_sparse_sum.dim(Tensor self, int[1] dim) -> Tensor",
                   [](const Tensor& self, const Dims& dims) { return sum_over(self, chosen_dims(self, dims), {}); });
  sparse_composite(
      library, "aten::_sparse_sum.dim_dtype(Tensor self, int[1] dim, *, ScalarType dtype) -> Tensor",
      [](const Tensor& self, const Dims& dims, DType dtype) { return sum_over(self, chosen_dims(self, dims), dtype); });
  const std::string rest =
      ".dim_dtype(Tensor self, int[1] dim, bool keepdim=False, *, ScalarType? dtype=None) -> Tensor";
  sparse_composite(library, "aten::_sparse_csr_sum" + rest, reduce_matrix<Combine::Add>);
  sparse_composite(library, "aten::_sparse_csr_prod" + rest, reduce_matrix<Combine::Multiply>);
}

const Family family("sparse_reductions", [](Library& library) {
  define_sums(library);
  define_softmax<false>(library, "_sparse_softmax");
  define_softmax<true>(library, "_sparse_log_softmax");
  serve_sparse_with(library, {"aten::any", "aten::norm.Scalar", "aten::norm.ScalarOpt_dtype"}, reduce_values);
  serve_sparse(library, {"aten::norm.ScalarOpt_dim"}, norm);
});

}  // namespace
}  // namespace relight
