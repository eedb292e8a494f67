#include "runtime/ops/indexing/update.h"

#include "ir/sizes/extents.h"
#include "runtime/ops/spatial.h"

namespace relight {
namespace {

Tensor update_shape(const Tensor& self, const Tensor& source, const Tensor& starts, const Dims& strides) {
  check(self.dim() == 1 && self.dtype() == source.dtype() && std::ssize(strides) == source.dim(),
        "{} cannot be put into {} with the strides {}", source, self, strides);
  check(!starts.defined() ||
            (starts.dtype() == DType::Long && source.dim() > 0 && starts.sizes() == Dims{source.size(0)}),
        "it needs a start for each slice of {}", source);
  return Tensor::meta(self.dtype(), self.sizes());
}

Tensor update_kernel(const Tensor& self, const Tensor& source, const Tensor& starts, const Dims& strides, Size offset) {
  const Tensor result = copy_as(self, self.dtype(), update_shape(self, source, starts, strides).strides());
  const auto put = [&](const Tensor& part, int64_t start) {
    check(start >= 0, "index out of range");
    copy_({result.storage(), result.dtype(), {part.sizes(), strides, bounded(offset) + bounded(start)}}, part);
  };
  if (!starts.defined()) put(source, 0);
  for (int64_t i = 0; starts.defined() && i < starts.numel(); ++i)
    put(narrow(source, 0, i, 1), item(select(starts, 0, i)).to_int());
  return result;
}

const Family family("update", [](Library& library) {
  library
      .opaque("relight::update(Tensor self, Tensor source, Tensor? starts, int[] strides, int offset) -> Tensor",
              update_shape, update_kernel, OperatorKind::Scatter)
      .checks_values();
});

}  // namespace

Tensor update(const UpdateCall& update) {
  const auto& [self, source, starts, strides, offset] = update;
  return call<"relight::update">(self, source, starts, strides, offset);
}

UpdateCall as_update(const Tensor& target, const Tensor& source) {
  return {.source = expand(cast(source, target.dtype()), target.sizes()),
          .strides = target.strides(),
          .offset = target.offset()};
}

UpdateCall as_update(const ScatterCall& scatter) {
  const auto& [self, indices, source, combine, wraps] = scatter;
  const auto indexed = std::ssize(indices);
  const Dims index_sizes = broadcast_indices(indices);
  const Tensor starts = checked_position(indices, self.sizes(), self.strides(), wraps, -1);
  Dims sizes = last_sizes(self, self.dim() - indexed);
  sizes.insert(sizes.begin(), numel(index_sizes));
  Dims strides(self.strides().begin() + indexed - 1, self.strides().end());
  strides[0] = 0;
  return {.source = reshape(expand(source, selected_sizes(self, indices)), sizes),
          .starts = as_vector(expand(starts, index_sizes)),
          .strides = strides,
          .offset = self.offset()};
}

}  // namespace relight
