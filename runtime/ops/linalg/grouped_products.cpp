#include "runtime/autograd/backward.h"
#include "runtime/ops/elements.h"

/// The product of a mixture of experts: one matrix product for each group.
///
/// An operand of 3 dimensions has a matrix for each group. One of 2 dimensions is cut at `offsets`, which are where the
/// groups end: the left one into rows, the right one into columns, or both along the depth.
namespace relight {
namespace {

Tensor grouped_shape(const Tensor& a, const Tensor& b, const Tensor& offsets) {
  check(a.dim() >= 2 && a.dim() <= 3 && b.dim() >= 2 && b.dim() <= 3 && a.size(-1) == b.size(-2) &&
            is_floating(a.dtype()) && b.dtype() == a.dtype(),
        "the groups of {} cannot be multiplied by those of {}", a, b);
  check(offsets.defined() && offsets.dtype() == DType::Int && offsets.dim() == 1,
        "an operand of 2 dimensions needs offsets, as a vector of Int");
  for (const Tensor& operand : {a, b}) {
    check(operand.dim() == 2 || operand.size(0) == offsets.numel(), "{} does not have a matrix for each of {} groups",
          operand, offsets.numel());
  }
  Dims sizes{a.size(-2), b.size(-1)};
  if (a.dim() == b.dim()) sizes.insert(sizes.begin(), offsets.numel());
  return Tensor::meta(a.dtype(), sizes);
}

/// What lies beyond the last offset belongs to no group, and is zero in the result.
Tensor grouped_kernel(const Tensor& a, const Tensor& b, const Tensor& offsets) {
  Tensor result = full(grouped_shape(a, b, offsets).sizes(), 0, a.dtype());
  const int64_t limit = a.dim() == 3 ? b.size(-1) : a.size(b.dim() == 3 ? 0 : 1);
  const Elements<const int64_t> ends(offsets);
  for (int64_t group = 0, start = 0; group < std::ssize(ends); start = ends[group++]) {
    check(ends[group] >= start && ends[group] <= limit, "the offsets must rise from 0 to at most {}, but {} follows {}",
          limit, ends[group], start);
    if (ends[group] == start) continue;
    const auto part = [&](const Tensor& tensor, int64_t cut_dim) {
      return tensor.dim() == 3 ? select(tensor, 0, group) : narrow(tensor, cut_dim, start, ends[group] - start);
    };
    copy_(part(result, a.dim() == 3 ? 1 : 0), matmul(part(a, b.dim() == 3 ? 0 : 1), part(b, a.dim() == 3 ? 1 : 0)));
  }
  return result;
}

Tensor grouped_derivative(const Backward& backward) {
  const Tensor other = transpose(backward.tensor(1 - backward.operand), -1, -2);
  return backward.operand == 0 ? call<"relight::grouped_matmul">(backward.gradient, other, backward.tensor(2))
                               : call<"relight::grouped_matmul">(other, backward.gradient, backward.tensor(2));
}

Tensor grouped_mm(const Tensor& a, const Tensor& b, const Tensor& offsets, const Tensor& bias,
                  std::optional<DType> dtype) {
  check(!bias.defined(), "it takes no bias");
  check(!dtype || dtype == a.dtype(), "the result must have the type of the operands, which is {}", a.dtype());
  if (a.dim() != 3 || b.dim() != 3) return call<"relight::grouped_matmul">(a, b, offsets);
  check(!offsets.defined(), "two operands of 3 dimensions take no offsets");
  return call<"aten::bmm">(a, b);
}

const Family family("grouped_products", [](Library& library) {
  library
      .opaque("relight::grouped_matmul(Tensor a, Tensor b, Tensor? offsets) -> Tensor", grouped_shape, grouped_kernel)
      .checks_values()
      .derivative(grouped_derivative)
      .computes(Products::Matrix);
  library.composite(
      "aten::_grouped_mm(Tensor self, Tensor mat2, Tensor? offs=None, Tensor? bias=None, ScalarType? out_dtype=None) "
      "-> "
      "Tensor",
      grouped_mm);
});

}  // namespace
}  // namespace relight
