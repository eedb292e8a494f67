#pragma once

#include "backends/cuda/kernels/launch.h"

namespace relight::cuda {

/// Adds the launches that fill each row of `positions` with the start of the stable order of that row of `rows`, in
/// which NaN is the greatest and both zeros are equal. Both are matrices, and the rows of `positions` may be shorter.
///
/// A block sorts a tile in shared memory, or as many short rows as fill one. The tiles of a longer row are then merged
/// in pairs. Each step drops what cannot be among the first, so that a few of many take little more than one pass.
void add_sort(Launches& launches, const Operand& rows, bool is_descending, const Operand& positions);

}  // namespace relight::cuda
