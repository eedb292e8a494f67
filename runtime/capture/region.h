#pragma once

#include <span>

#include "ir/values/snapshot.h"
#include "runtime/interpreter/code.h"

namespace relight {

/// A stretch of instructions in one sequence, with the registers that cross its ends.
struct Region {
  /// Takes the instructions of `sequence` from `begin` to `end`.
  Region(const Sequence& sequence, size_t begin, size_t end);

  std::span<const Instruction> instructions;
  Registers inputs;
  Registers outputs;
  Registers releases;  ///< The inputs that nothing reads afterwards.
};

/// Adds to `snapshot` what a plan depends on beside its inputs: the region, and this thread's modes.
void describe_region(const Region& region, Snapshot& snapshot);

/// Whether `value` is a tensor whose keys ask for more than a plan does.
bool needs_dispatch(const IValue& value);

/// All that the model can still reach of a run of `region` that has ended: `references`, which entered, and its
/// outputs.
std::vector<IValue> values_left(const Region& region, const Frame& frame, std::span<const IValue> references);

}  // namespace relight
