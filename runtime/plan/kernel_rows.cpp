#include "runtime/plan/kernel_rows.h"

#include <algorithm>

#include "ir/sizes/extents.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/nn/convolution.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

/// The convolution or the product in the body of `kernel`, or null.
const JitNode* product_in(const JitNode& kernel) {
  for (const JitNode* node : kernel.g(attr::body)->block().nodes()) {
    if (ConvolutionNode::of(*node) || MatmulNode::of(*node)) return node;
  }
  return nullptr;
}

/// `geometry` is that of a matrix or of images. Either has the elements of a row along dimension 1.
RowShape shape_of(const Geometry& geometry, DType dtype) {
  const Dims& sizes = geometry.sizes;
  RowShape shape{.images = sizes[0], .row_bytes = sizes[1] * size_of(dtype), .is_packed = is_same(geometry.offset, 0)};
  if (geometry.rank() > 3) shape.lines = sizes[2];
  if (geometry.rank() > 2) shape.width = numel(Dims(sizes.begin() + (geometry.rank() > 3 ? 3 : 2), sizes.end()));
  const Dims packed = Geometry::dense(sizes, channels_last_order(geometry.rank())).strides;
  for (int64_t dim = 0; dim < geometry.rank(); ++dim)
    shape.is_packed = shape.is_packed && (is_same(sizes[dim], 1) || is_same(geometry.strides[dim], packed[dim]));
  return shape;
}

}  // namespace

RowShape RowShape::with(const SizeValues& values) const {
  return {values(images), values(lines), values(width), values(row_bytes), is_packed};
}

std::optional<KernelRows> KernelRows::of(const JitNode& kernel) {
  const JitNode* const product = product_in(kernel);
  if (!product) return std::nullopt;
  const Type& input = *product->input()->type();
  const std::optional<ConvolutionNode> convolution = ConvolutionNode::of(*product);
  if (!convolution && input.geometry().rank() != 2) return std::nullopt;
  KernelRows rows{shape_of(input.geometry(), input.dtype()),
                  shape_of(store_geometry(kernel), kernel.g(attr::body)->outputs()[0]->type()->dtype())};
  if (convolution && convolution->sliding.rank() > 1) {
    const Sliding& sliding = convolution->sliding;
    rows.stride = sliding.stride[0];
    rows.padding = sliding.pad_before[0];
    rows.reach = window_reach(convolution->weight->type()->geometry().sizes[2], sliding.dilation[0]);
  }
  return rows;
}

Value* KernelRows::input_of(const JitNode& kernel) { return kernel.input(product_in(kernel)->input()->index()); }

RowRange KernelRows::needed_for(RowRange band) const {
  const auto input_row = [&](int64_t row, int64_t tap) -> int64_t {
    const int64_t line = row / result.width;
    const int64_t within = std::clamp<int64_t>((line % result.lines * stride) - padding + tap, 0, input.lines);
    return ((line / result.lines * input.lines) + within) * input.width;
  };
  return {input_row(band.begin, 0), input_row(band.end - 1, reach)};
}

KernelRows KernelRows::with(const SizeValues& values) const {
  return {input.with(values), result.with(values), values(stride), values(padding), values(reach)};
}

}  // namespace relight
