#pragma once

#include "backends/codegen/element_code.h"
#include "backends/cuda/kernels/loop_nest.h"
#include "backends/cuda/threads/space.h"

namespace relight::cuda {

/// What the parts of one reduction have folded.
struct Partials {
  int32_t node;    ///< This is the reduction, among the form's expressions.
  Operand totals;  ///< Its sizes are `[points, parts]`, and count elements.
};

/// A loop nest, described to a kernel that gives it some of its blocks. It cannot move.
class LoopCode {
 public:
  /// It takes the reductions in `known` from there. With `wanted`, it computes only those partials.
  LoopCode(Kernel& kernel, LoopNest nest, std::span<const Partials> known, const std::optional<Partials>& wanted);
  LoopCode(const LoopCode&) = delete;
  LoopCode& operator=(const LoopCode&) = delete;

  const LoopForm& form() const { return nest_.form; }
  int64_t block_count() const;
  /// Emits the work of its block with this number. All threads of that must reach the code.
  void emit_block(emit::Val block) const;

 private:
  class Emission;
  using Strided = Kernel::Strided;

  struct DescribedPartials {
    int32_t node;
    Strided totals;
  };

  void describe_depth(Kernel& kernel);
  bool runs_along_reduction(size_t access) const;

  LoopNest nest_;
  ElementCode elements_;
  Space points_;
  Extent point_count_;
  Extent points_per_block_;
  std::vector<Strided> accesses_;
  /// A thread alone has a loop for each reduced dimension. A group has one loop, over all `steps_`.
  std::vector<Extent> loops_;
  std::optional<Space> steps_;
  bool has_long_sums_ = false;
  Extent parts_;
  std::optional<Space> blocks_;  ///< If there are several parts, its sizes are `[parts, blocks of a part]`.
  std::vector<DescribedPartials> known_;
  std::optional<DescribedPartials> wanted_;
};

}  // namespace relight::cuda
