#include "runtime/ops/quantized/rounded_products.h"

#include "runtime/ops/spatial.h"

namespace relight {
namespace {

Tensor rounded_shape(const Tensor& left, const Tensor& panels, const Tensor& factors, int64_t bits, int64_t width,
                     int64_t columns) {
  check(bits == 8 || bits == 4, "a step has 8 or 4 bits, not {}", bits);
  check(left.dim() == 2 && left.dtype() == DType::Float, "the input must be a matrix of floats, but is {}", left);
  const Size depth = left.size(1);
  check(!factors.defined() || (factors.dtype() == DType::Float && factors.sizes() == Dims{depth}),
        "the factors {} do not fit {} features", factors, depth);
  const RoundedGroup layout{static_cast<int>(bits), width};
  check(bounded(width) > 0 && bounded(columns) > 0 && panels.dtype() == DType::Byte &&
            panels.sizes() == Dims{ceil_div(columns, width), ceil_div(depth, rounding_group), layout.bytes()},
        "{} holds no {} columns of {} rows in panels of {}", panels, columns, depth, width);
  return Tensor::meta(DType::Float, Dims{left.size(0), columns});
}

/// `rows`, filled up to whole groups, with each element replaced by what its step stands for.
Tensor rounded_rows(const Tensor& rows) {
  const Size depth = round_up(rows.size(1), rounding_group);
  const Tensor groups =
      reshape(constant_pad(rows, {0, depth - rows.size(1)}, 0), {rows.size(0), depth / rounding_group, rounding_group});
  const Tensor peaks = amax(call<"aten::abs">(groups), {2});
  const Tensor steps = call<"aten::round">(groups * where(peaks < least_rounded, 0, highest_step / peaks));
  return reshape(steps * (peaks / highest_step), {rows.size(0), depth});
}

/// The weights that `panels` stands for, with a row for each of their columns.
Tensor weights_of(const Tensor& panels, const RoundedGroup& layout) {
  const Tensors parts = split(cast(panels, DType::Int), {layout.step_bytes(), layout.bytes() - layout.step_bytes()}, 2);
  // Both are [panels, groups, lines, columns, bytes].
  Tensor steps = unflatten(parts[0], 2, {layout.lines(), layout.width, RoundedGroup::word_bytes});
  const Tensors halves = chunk(unflatten(parts[1], 2, {1, layout.width, RoundedGroup::range_bytes}), 2, -1);
  const Tensor ranges = halves[0] | (halves[1] * 256);
  if (layout.has_nibbles()) {
    steps = cat({steps & 15, call<"aten::__rshift__.Scalar">(steps, 4)}, 2) - (ranges & layout.zero_mask());
  } else {
    steps = steps - RoundedGroup::byte_zero;
  }
  const Tensor scale_bits = (ranges & ~layout.zero_mask()) * (1 << RoundedGroup::scale_shift);
  const Tensor weights = steps * call<"aten::view.dtype">(scale_bits, DType::Float);
  return reshape(permute(weights, {0, 3, 1, 2, 4}), {panels.size(0) * layout.width, panels.size(1) * rounding_group});
}

Tensor rounded_reference(const Tensor& left, const Tensor& panels, const Tensor& factors, int64_t bits, int64_t width,
                         int64_t columns) {
  rounded_shape(left, panels, factors, bits, width, columns);
  const Tensor weights = weights_of(panels, {static_cast<int>(bits), width});
  return linear(rounded_rows(factors.defined() ? left * factors : left), narrow(weights, 0, 0, columns), {});
}

const Family family("rounded_products", [](Library& library) {
  library
      .contraction(
          "relight::rounded_matmul(Tensor a, Tensor panels, Tensor? factors, int bits, int width, int columns) -> "
          "Tensor",
          rounded_shape, rounded_reference)
      .computes(Products::Matrix);
});

}  // namespace

Tensor rounded_matmul(const RoundedMatmulCall& product) {
  const auto& [left, panels, factors, layout, columns] = product;
  return call<"relight::rounded_matmul">(left, panels, factors, layout.bits, layout.width, columns);
}

}  // namespace relight
