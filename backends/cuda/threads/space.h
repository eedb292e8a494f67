#pragma once

#include "backends/codegen/routine.h"

namespace relight::cuda {

/// The points of some dimensions, numbered in row-major order and described to a kernel.
///
/// A GPU has no instruction that divides integers. So up to 2^31 points, a number is taken apart by multiplying it with
/// reciprocals, which are parameters of the kernel.
class Space {
 public:
  Space(const Dims& sizes, KernelDescription& kernel);

  /// Emits the index along each dimension of the point that has this `number`.
  std::vector<emit::Val> unravel(emit::Val number) const;

 private:
  struct Reciprocal {
    Extent factor;
    Extent shift;
  };

  std::vector<Extent> sizes_;            ///< The first is not needed, and is left zero.
  std::vector<Reciprocal> reciprocals_;  ///< There is one for each size but the first, or else none.
};

}  // namespace relight::cuda
