#pragma once

#include <memory>
#include <span>
#include <variant>

#include "ir/values/snapshot.h"
#include "runtime/capture/captured_loops.h"
#include "runtime/capture/write_back.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/plan/observer.h"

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

/// What a region does for one snapshot.
struct CapturedRegion {
  /// Straight, pure and fully shaped. Its inputs are the snapshot's tensors. Its outputs are the storages that
  /// `write_back` views, and then the new contents of the inputs in `written`.
  std::shared_ptr<Graph> graph;
  std::vector<size_t> written;
  WriteBack write_back;
  bool computes = false;  ///< It is false if it only handles numbers, containers and views.
};

/// Whether gradients are recorded. A plan leaves no history, so that must end within its region.
enum class Recording : uint8_t {
  None,
  Inner,  ///< The region ends before the first call that is recorded, if some history would outlive it.
  Last,   ///< The region ends the call, and all history with it.
};

/// The position in a region of the first instruction that cannot be captured, and why not.
struct RegionEnd {
  size_t position;
  Fallback fallback;
};

/// A region, as one call has reached it.
struct RegionCall {
  const Region& region;
  const Frame& frame;
  Args references;  ///< Those of the snapshot of the region's inputs.
  Recording recording;
  CapturedLoops::Unrolling may_unroll;
};

/// Runs a region on stand-ins for the values in the frame, and changes nothing. Throws what the model throws.
/// With a `tape`, whose inputs are the snapshot's sizes, those are variable.
std::variant<CapturedRegion, RegionEnd> capture_region(const RegionCall& call,
                                                       const std::shared_ptr<SizeTape>& tape = nullptr);

}  // namespace relight
