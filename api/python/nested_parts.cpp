#include "api/python/nested_parts.h"

#include <algorithm>

#include "runtime/ops/nested/ragged.h"

namespace relight {
namespace {

using namespace nested;

Tensor as_long(const Tensor& counts) {
  check(category(counts.dtype()) == Category::Integer, "offsets and lengths must be integers, but are {}", counts);
  return cast(counts, DType::Long);
}

Tensor assemble_jagged(const Tensor& values, const Tensor& offsets, const Tensor& lengths, int64_t dim) {
  const Size total = values.size(dim - 1);
  const Dims starts = integers_in(offsets);
  check(offsets.dim() == 1 && !starts.empty(), "the offsets must be a vector that is not empty, but are {}", offsets);
  if (!lengths.defined() && starts.front() == 0 && starts.back() == total) {
    Ragged ragged = Ragged::packed(values, offsets, dim, check_offsets(offsets, total));
    ragged.is_jagged = true;
    return ragged.tensor();
  }
  const Dims counts = integers_in(lengths.defined() ? lengths : Ragged::packed(values, offsets, dim, total).lengths());
  check(counts.size() + 1 == starts.size(), "the lengths do not fit the offsets {}", offsets);
  Tensors components;
  for (size_t i = 0; i < counts.size(); ++i) {
    check(starts[i] >= 0 && counts[i] >= 0 && counts[i] <= total - starts[i],
          "the offsets put component {} outside the values {}", i, values);
    components.push_back(narrow(values, dim - 1, starts[i], counts[i]));
  }
  return over(values, components, true);
}

}  // namespace

Tensor assemble(const NestedParts& parts) {
  const auto& [layout, shape, tensors] = parts;
  check(std::ranges::none_of(tensors, &Tensor::is_wrapper), "the parts of a nested tensor must be dense");
  if (layout != jagged_layout) {
    check(tensors.size() == 4, "a nested tensor needs a buffer, sizes, strides and offsets");
    return call<"aten::_nested_view_from_buffer">(tensors[0], tensors[1], tensors[2], tensors[3]);
  }
  check(tensors.size() == 2 || tensors.size() == 3, "a jagged tensor needs values, offsets, and perhaps lengths");
  check(std::ssize(shape) == tensors[0].dim() + 1 && std::ranges::count(shape, -1) == 1 && shape[0] != -1,
        "the shape {} must have one more dimension than the values {}, and -1 in the ragged one", shape, tensors[0]);
  return assemble_jagged(tensors[0], as_long(tensors[1]), tensors.size() == 3 ? as_long(tensors[2]) : Tensor(),
                         std::ranges::find(shape, -1) - shape.begin());
}

NestedParts take_apart(const Tensor& self) {
  Dims shape = self.sizes();
  if (is_jagged(self)) {
    const Ragged ragged = as_jagged(self);
    shape[ragged.dim] = -1;
    return {jagged_layout, shape, {select(ragged.values, 0, 0), ragged.bounds}};
  }
  for (int64_t dim = 1; dim < self.dim(); ++dim) shape[dim] = regular_size(self, dim).value_or(-1);
  return {to_string(Parts::Kind::Nested),
          shape,
          {call<"aten::values">(self), call<"aten::_nested_tensor_size">(self),
           call<"aten::_nested_tensor_strides">(self), call<"aten::_nested_tensor_storage_offsets">(self)}};
}

}  // namespace relight
