#pragma once

#include <map>
#include <optional>

#include "backends/codegen/machine.h"
#include "ir/types/dtype.h"
#include "runtime/plan/workspace.h"

namespace relight::cpu {

/// What a kernel's constructor may base its choices on, besides its node.
struct Context {
  /// How many elements of a floating `dtype` fill a vector.
  int lanes(DType dtype) const { return machine.vector_bytes / static_cast<int>(size_of(dtype)); }
  int threads() const { return workspace.threads(); }

  const Machine& machine;
  Workspace& workspace;
  /// The one of its `KernelAlgorithms` that the kernel is to have, if that is not left to it.
  std::optional<size_t> algorithm;
  /// How many of a plan's kernels so far read each of the packed weights.
  mutable std::map<const std::byte*, int> reads;
};

}  // namespace relight::cpu
