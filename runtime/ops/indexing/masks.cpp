#include "runtime/ops/elements.h"
#include "runtime/ops/indexing/indexing.h"

namespace relight {
namespace {

Tensor nonzero(const Tensor& self) {
  const Elements<const bool> flags(self);
  const int64_t count = std::ranges::count(flags, true);
  const Elements<int64_t> coordinates(Dims{self.dim(), count});
  if (self.dim() > 0) {
    // The last row first gets the flat positions, without a branch that would be hard to predict.
    const std::span last = coordinates.last(count);
    for (int64_t i = 0, found = 0; found < count; found += flags[i++] ? 1 : 0) last[found] = i;
    for (int64_t dim = 0, block = self.numel(); count > 0 && dim + 1 < self.dim(); ++dim) {
      block /= self.size(dim);
      for (int64_t i = 0; i < count; ++i) {
        coordinates[(dim * count) + i] = last[i] / block;
        last[i] %= block;
      }
    }
  }
  return transpose(coordinates.tensor(), 0, 1);  // PyTorch's result is column-major too.
}

Tensor nonzero_static(const Tensor& self, int64_t size, int64_t fill_value) {
  check(size >= 0, "the size must not be negative, but is {}", size);
  const Tensor found = call<"aten::nonzero">(self);
  return packed(constant_pad(found, {0, 0, 0, size - found.size(0)}, fill_value));
}

Tensors nonzero_by_dim(const Tensor& self) {
  Tensors columns = unbind(call<"aten::nonzero">(with_a_dim(self)), 1);
  for (Tensor& column : columns) column = clone(column);
  return columns;
}

/// The sizes that `self` and `mask` broadcast to.
Dims masked_sizes(const Tensor& self, const Tensor& mask) {
  check(mask.dtype() == DType::Bool, "the mask must be Bool, but is {}", mask.dtype());
  return broadcast_sizes(self.sizes(), mask.sizes());
}

Tensor masked_select(const Tensor& self, const Tensor& mask) {
  const Dims sizes = masked_sizes(self, mask);
  return call<"aten::index.Tensor">(with_a_dim(expand(self, sizes)), Tensors{with_a_dim(expand(mask, sizes))});
}

Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  check(self.dtype() == source.dtype(), "the destination is {}, but the source is {}", self.dtype(), source.dtype());
  const Dims sizes = masked_sizes(self, mask);
  // The nth true element takes the nth of the source, counting from 1. The others read a filler before those.
  const Tensor ordinals = view(call<"aten::cumsum">(as_vector(expand(mask, sizes)), 0), sizes);
  return packed(where(mask, gather(constant_pad(as_vector(source), {1, 0}, 0), {ordinals}), self));
}

const Family family("masks", [](Library& library) {
  library.opaque("aten::nonzero(Tensor self) -> Tensor", nonzero).also("aten::argwhere");
  library.composite("aten::nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor", nonzero_static);
  library.composite({"aten::nonzero_numpy(Tensor self) -> Tensor[]", "aten::where(Tensor condition) -> Tensor[]"},
                    nonzero_by_dim);
  library.composite("aten::masked_select(Tensor self, Tensor mask) -> Tensor", masked_select).needs_separate_output();
  library.composite("aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor", masked_scatter)
      .in_place();
});

}  // namespace
}  // namespace relight
