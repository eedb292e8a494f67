#include "runtime/ops/sparse/layouts.h"
#include "runtime/ops/sparse/serving.h"

/// Sums and products of sparse tensors, element by element. runtime/keys/sparse.cpp serves all formulas of one tensor.
namespace relight {
namespace {

Tensor add(const Tensor& a, const Tensor& b) {
  if (!is_sparse(b)) return add(b, a);
  check(a.sizes() == b.sizes(), "{} and {} must have the same sizes, since one is sparse", a, b);
  if (!is_sparse(a)) return added_to(a, Entries::of(b));
  const Entries both = joined(std::array{Entries::of(a), Entries::of(b)});
  return stored_like(a, is_coalesced(a) && is_coalesced(b) ? coalesced(both) : both);
}

template <bool Subtracts>
Tensor add_scaled(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  const DType dtype = result_type(std::array<IValue, 2>{self, other});
  check(!is_integral(dtype) || alpha.is_integral(), "the number {} cannot scale a tensor of {}", alpha, dtype);
  const Tensor term = alpha == 1 ? cast(other, dtype) : cast(other, dtype) * as_element(alpha, dtype);
  return add(cast(self, dtype), Subtracts ? call<"aten::neg">(term) : term);
}

/// The position in `stored`, which is coalesced, of the entry in the place of each of `wanted`, or else -1.
Tensor find_among(const Entries& stored, const Entries& wanted) {
  const Groups groups(joined(std::array{stored, wanted}));
  const Tensors numbers = split(groups.numbers, {stored.count(), wanted.count()}, 0);
  const Tensor none = full(groups.firsts.sizes(), -1, DType::Long);
  return index_select(scatter(none, {numbers[0]}, iota(stored.count()), Combine::Replace), 0, numbers[1]);
}

/// The products in the places where both have an entry.
Entries multiply_entries(const Entries& a, const Entries& b) {
  const Tensor partners = find_among(b, a);
  const Tensor shared = as_vector(call<"aten::nonzero">(partners >= 0));
  Entries product = picked(a, shared);
  product.values = product.values * index_select(b.values, 0, index_select(partners, 0, shared));
  product.order = a.order;
  return product;
}

Tensor multiply(const Tensor& a, const Tensor& b) {
  if (!is_sparse(a)) return multiply(b, a);
  const DType dtype = result_type(std::array<IValue, 2>{a, b});
  if (is_sparse(b) && b.dim() == 0) return multiply(a, to_dense(b));
  if (b.dim() == 0) return with_values(a, cast(values_of(a) * b, dtype));
  const Dims sizes = broadcast_sizes(a.sizes(), b.sizes());
  Entries entries = broadcast(Entries::of(cast(a, dtype)), sizes);
  if (is_sparse(b))
    return stored_like(a,
                       multiply_entries(coalesced(entries), coalesced(broadcast(Entries::of(cast(b, dtype)), sizes))));
  entries.values = entries.values * cast(elements_at(b, entries), dtype);
  return sizes == a.sizes() ? with_values(a, entries.values) : stored_like(a, entries);
}

/// As in PyTorch, the places without an entry stay zero whatever the divisor is.
template <bool Rounds>
IValue divide(const Operator& op, Args args) {
  const bool is_number = !args[1].is_tensor() || (has_strides(args[1].to_tensor()) && args[1].to_tensor().dim() == 0);
  check(is_number, "a sparse tensor can be divided only by a number, and cannot be a divisor");
  return Rounds ? call_on_coalesced_values(op, args) : call_on_values(op, args);
}

Tensor masked(const Tensor& self, const Tensor& mask) {
  check(self.sizes() == mask.sizes(), "{} and its mask {} must have the same sizes", self, mask);
  const Entries places = Entries::of(mask);
  if (!is_sparse(self)) return with_values(mask, elements_at(self, places));
  const Entries stored = coalesced(Entries::of(self));
  const Tensor after_zeros = cat({full(stored.value_sizes(1), 0, self.dtype()), stored.values}, 0);
  return with_values(mask, index_select(after_zeros, 0, find_among(stored, places) + 1));
}

const Family family("sparse_arithmetic", [](Library& library) {
  serve_sparse(library, {"aten::add.Tensor"}, add_scaled<false>);
  serve_sparse(library, {"aten::sub.Tensor", "aten::subtract.Tensor"}, add_scaled<true>);
  serve_sparse(library, {"aten::mul.Tensor", "aten::multiply.Tensor"}, multiply);
  // These are linear, so entries that share a place can stay apart.
  serve_sparse_with(library,
                    {"aten::mul.Scalar", "aten::multiply.Scalar", "aten::neg", "aten::negative", "aten::conj_physical",
                     "aten::_conj_physical"},
                    call_on_values);
  serve_sparse(library, {"aten::conj"},
               [](const Tensor& self) { return is_complex(self.dtype()) ? call<"aten::conj_physical">(self) : self; });
  serve_sparse_with(library,
                    {"aten::div.Tensor", "aten::div.Scalar", "aten::divide.Tensor", "aten::divide.Scalar",
                     "aten::true_divide.Tensor", "aten::true_divide.Scalar"},
                    divide<false>);
  serve_sparse_with(
      library, {"aten::div.Tensor_mode", "aten::div.Scalar_mode", "aten::floor_divide", "aten::floor_divide.Scalar"},
      divide<true>);
  sparse_composite(library, "aten::sparse_mask(Tensor self, Tensor mask) -> Tensor", masked);
});

}  // namespace
}  // namespace relight
