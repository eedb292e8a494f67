#pragma once

#include "backends/cuda/kernels/launch.h"

namespace relight::cuda {

/// What attention to each part of the keys leaves in scratch memory, as floats. The parts are the first dimension.
struct PartialResults {
  /// Makes room for the parts of a result with these sizes.
  PartialResults(Launches& launches, int64_t parts, Dims sizes);

  Operand sums;    ///< The weighted values, which are not normalized.
  Operand peaks;   ///< The highest score of each row, to which its weights are relative.
  Operand totals;  ///< The sum of those weights.
};

/// Joins the parts. `vacant` is the weight in a row whose scores are all -inf.
std::unique_ptr<Launch> make_merge_kernel(const PartialResults& parts, double vacant, const Operand& result);

}  // namespace relight::cuda
