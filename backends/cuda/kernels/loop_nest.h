#pragma once

#include "backends/codegen/loop_form.h"
#include "backends/cuda/kernels/kernel.h"

namespace relight::cuda {

/// The space of a `LoopForm` as `[parallel..., reduced...]`, and how a GPU's threads share it.
///
/// A *point* is a step along the parallel dimensions. A group of threads takes each, and its members take turns along
/// the reduced dimensions. Steps along `lane_dim` are vectors. Whichever way the largest operand lies, neighbouring
/// threads read neighbouring elements of it.
// NOLINTNEXTLINE(bugprone-exception-escape): moving a `LoopForm` never allocates.
struct LoopNest {
  /// `accessed` has an operand for each access, whose strides it need not have.
  LoopNest(LoopForm loops, std::vector<Operand> accessed);

  /// The sizes of the parallel and of the reduced dimensions, in steps.
  Dims points() const;
  Dims depth() const;
  int64_t blocks_per_part() const { return ceil_div(numel(points()), points_per_block); }
  bool has_lanes_along_points() const { return lane_dim < parallel_rank; }

  LoopForm form;
  std::vector<Operand> operands;  ///< They have the sizes of the form, and the strides of its accesses.
  int64_t parallel_rank;
  int64_t lane_dim = 0;
  int lanes = 1;
  Groups groups;
  int64_t points_per_block = block_threads;  ///< Any further groups of a block idle.
  /// So many blocks share the reductions of a point. If they are several, each reduction needs a launch of its own.
  int64_t parts = 1;
};

}  // namespace relight::cuda
