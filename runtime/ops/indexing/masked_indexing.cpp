#include "runtime/ops/indexing/indexing.h"

/// Reads and writes under a mask, as PyTorch's decompositions and gradients spell them.
namespace relight {
namespace {

/// `indices`, moved into the range of `self`. Where the mask is false they may have been anything.
IValue clamped(const Tensor& self, const Tensors& indices) {
  std::vector<IValue> inside;
  for (int64_t dim = 0; dim < std::ssize(indices); ++dim) {
    const Tensor& index = indices[dim];
    check(!index.defined() || !is_mask(index), "the indices must be integers, but one is a mask");
    inside.emplace_back(index.defined() ? call<"aten::clamp">(index, -self.size(dim), self.size(dim) - 1) : index);
  }
  return IValue::list(Type::optional(Type::of(TypeKind::Tensor)), std::move(inside));
}

Tensor masked_index(const Tensor& self, const Tensor& mask, const Tensors& indices, const Scalar& fill) {
  Dims sizes = self.sizes();  // Even an empty tensor can be read, where all is masked.
  for (size_t dim = 0; dim < std::min(indices.size(), sizes.size()); ++dim) {
    if (indices[dim].defined() && sizes[dim] == 0) sizes[dim] = 1;
  }
  const Tensor source = self.numel() == 0 ? full(sizes, fill, self.dtype()) : self;
  const Tensor picked = call<"aten::index.Tensor">(source, clamped(source, indices));
  return call<"aten::masked_fill.Scalar">(picked, call<"aten::logical_not">(mask), fill);
}

Tensor masked_accumulate(const Tensor& self, const Tensor& mask, const Tensors& indices, const Tensor& values) {
  if (self.numel() == 0) return clone(self);
  return call<"aten::index_put">(self, clamped(self, indices), cast(where(mask, values, 0), values.dtype()), true);
}

/// The gradient of the source: the elements under the mask come first, and zeros fill up its `sizes`.
Tensor masked_scatter_backward(const Tensor& gradient, const Tensor& mask, const Dims& sizes) {
  const Tensor taken = call<"aten::masked_select">(gradient, mask);
  check(taken.numel() <= numel(sizes), "the mask takes {} elements from a source of the sizes {}", taken.numel(),
        sizes);
  return view(constant_pad(taken, {0, numel(sizes) - taken.numel()}, 0), sizes);
}

const Family family("masked_indexing", [](Library& library) {
  library.composite("aten::_unsafe_masked_index(Tensor self, Tensor mask, Tensor?[] indices, Scalar fill) -> Tensor",
                    masked_index);
  library.composite(
      "aten::_unsafe_masked_index_put_accumulate(Tensor self, Tensor mask, Tensor?[] indices, Tensor values) -> Tensor",
      masked_accumulate);
  library.composite("aten::masked_scatter_backward(Tensor grad_output, Tensor mask, SymInt[] sizes) -> Tensor",
                    masked_scatter_backward);
});

}  // namespace
}  // namespace relight
