#include "backends/cuda/kernels/launch.h"

#include <numeric>

#include "backends/cuda/kernels/copy_kernel.h"
#include "runtime/plan/fused_kernel.h"

namespace relight::cuda {

Operand Operand::of(Value* value) {
  const Geometry& geometry = value->type()->geometry();
  return {value, value->type()->dtype(), {geometry.sizes, geometry.strides}};
}

Operand Operand::reordered(Value* constant, const Dims& order) {
  return {constant, constant->type()->dtype(), Geometry::dense(constant->type()->geometry().sizes, order), order};
}

Operand Operand::viewed(Geometry view) const {
  view.offset += geometry.offset;
  return {value, dtype, std::move(view), constant_order};
}

int64_t Operand::alignment() const {
  const int64_t within_base = value && !constant_order ? placement_of(value).geometry.offset : Size();
  return std::gcd(int64_t{within_base + geometry.offset} * size_of(dtype), base_alignment);
}

Operand Launches::scratch(DType dtype, Geometry layout) {
  const int64_t bytes = round_up(layout.span() * size_of(dtype), Storage::alignment);
  layout.offset = std::exchange(scratch_bytes, scratch_bytes + bytes) / size_of(dtype);
  return {nullptr, dtype, std::move(layout)};
}

Operand Launches::dense(const Operand& operand, const Dims& order) {
  const Geometry layout = Geometry::dense(operand.geometry.sizes, order);
  if (operand.geometry.is_dense_in(order) && operand.alignment() == base_alignment) return operand.viewed(layout);
  Operand copy = scratch(operand.dtype, layout);
  all.push_back(make_copy_kernel(copy, operand));
  return copy;
}

}  // namespace relight::cuda
