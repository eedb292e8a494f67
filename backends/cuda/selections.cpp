#include "backends/cuda/selections.h"

#include <map>

#include "backends/cuda/kernels/direct_call.h"
#include "backends/cuda/kernels/primitives/nonzero.h"
#include "backends/cuda/kernels/primitives/suppression.h"
#include "runtime/devices.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"

namespace relight::cuda {
namespace {

/// `layout` is dense.
Tensor new_longs(Gpu& gpu, const Geometry& layout) {
  return {gpu.allocate(layout.numel() * size_of(DType::Long)), DType::Long, layout};
}

/// How many of `elements` are not zero, up to the end of each part.
Tensor count_nonzero(Gpu& gpu, const Tensor& elements) {
  const Tensor counts = new_longs(gpu, Geometry::contiguous({1, nonzero_parts(elements.numel())}));
  DirectCall call(gpu);
  Launches launches;
  add_nonzero_counts(launches, call.input(elements), call.output(counts));
  call.run(launches);
  return counts;
}

std::optional<Tensor> nonzero(Gpu& gpu, Args args) {
  const Tensor& self = args[0].to_tensor();
  if (self.numel() == 0 || is_complex(self.dtype())) return std::nullopt;
  const Tensor elements = reshape(self, {self.numel()});
  const Tensor counts = count_nonzero(gpu, elements);
  const int64_t count = item(select(counts, 1, -1)).to_int();
  // PyTorch's result is column-major too.
  Tensor coordinates = transpose(new_longs(gpu, Geometry::contiguous({self.dim(), count})), 0, 1);
  if (coordinates.numel() == 0) return coordinates;
  DirectCall call(gpu);
  Launches launches;
  launches.all.push_back(
      make_nonzero_kernel(call.input(elements), self.sizes(), call.input(counts), call.output(coordinates)));
  call.run(launches);
  return coordinates;
}

/// Fills the start of `kept` with the indices of the boxes that are kept, and returns their count.
Tensor keep_boxes(Gpu& gpu, const Tensor& boxes, const Tensor& scores, double threshold, const Tensor& kept) {
  const Tensor count = new_longs(gpu, Geometry::contiguous({1}));
  DirectCall call(gpu);
  Launches launches;
  add_suppression(launches, call.input(boxes), call.input(scores), threshold, call.output(kept), call.output(count));
  call.run(launches);
  return count;
}

std::optional<Tensor> suppress(Gpu& gpu, Args args) {
  const Tensor boxes = placed_on(args[0].to_tensor(), gpu.device());
  Tensor scores = placed_on(args[1].to_tensor(), gpu.device());
  if (!is_floating(boxes.dtype()) || scores.numel() == 0 || scores.dim() != 1 ||
      boxes.sizes() != Dims{scores.size(0), 4})
    return std::nullopt;
  if (compute_type(scores.dtype()) != compute_type(boxes.dtype())) scores = cast(scores, compute_type(boxes.dtype()));
  const Tensor kept = new_longs(gpu, Geometry::contiguous(scores.sizes()));
  const Tensor count = keep_boxes(gpu, boxes, scores, args[2].to_double(), kept);
  return gpu.copy_of(narrow(kept, 0, 0, item(count).to_int()));
}

}  // namespace

std::optional<Tensor> run_selection(Gpu& gpu, const Operator& op, Args args) {
  static const std::map<const Operator*, std::optional<Tensor> (*)(Gpu&, Args)> kernels{
      {&find_operator("aten::nonzero"), nonzero},
      {&find_operator("aten::argwhere"), nonzero},
      {&find_operator("torchvision::nms"), suppress},
  };
  const auto kernel = kernels.find(&op);
  const LocalKeys unrecorded({});
  return kernel == kernels.end() ? std::nullopt : kernel->second(gpu, args);
}

}  // namespace relight::cuda
