#pragma once

#include "backends/cuda/kernels/launch.h"

namespace relight::cuda {

/// The arguments of `torchvision::roi_align`, but for the sizes of its result.
struct RoiAlign {
  Operand images;
  Operand regions;
  double scale;
  /// A bin has this many samples along each side, or one for each pixel unless this is positive.
  int64_t samples = 0;
  /// Whether coordinates count from the corners of pixels, rather than from their centers.
  bool is_aligned = false;
};

/// A thread averages the samples of one bin in one channel. A region in no image, or with too many samples, is a fault.
std::unique_ptr<Launch> make_roi_align_kernel(const RoiAlign& pooling, const Operand& result);

}  // namespace relight::cuda
