#pragma once

#include <memory>
#include <span>
#include <variant>

#include "runtime/capture/captured_loops.h"
#include "runtime/capture/region.h"
#include "runtime/capture/write_back.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/plan/observer.h"

namespace relight {

/// What a region does for one snapshot.
struct CapturedRegion {
  /// Straight, pure and fully shaped. Its inputs are the snapshot's tensors. Its outputs are the storages that
  /// `write_back` views, and then the new contents of the inputs in `written`.
  std::shared_ptr<Graph> graph;
  std::vector<size_t> written;
  WriteBack write_back;
  bool computes = false;  ///< It is false if it only handles numbers, containers and views.
};

/// Whether gradients are recorded, and what becomes of history that outlives the region.
enum class Recording : uint8_t {
  None,
  Segment,  ///< The region goes on the tape as a `Segment`.
  Inner,    ///< The tape takes no segments, so the region ends before the first call that is recorded.
  Last,     ///< The region ends the call, and all history with it.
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
  std::vector<Origin> origins;  ///< Under a tape, there is one for each dense tensor among the references.
  CapturedLoops::Unrolling may_unroll;
  /// With this, the region has no effects, and its last step is the list of the answers. Its seeds count as inputs.
  const SegmentQuery* query = nullptr;
  bool continues_history = false;  ///< Whether the tape knows more of the inputs than their marks tell.
  bool is_on_batch = false;        ///< Whether it runs under a `Vmap`.
};

/// Runs a region on stand-ins for the values in the frame, and changes nothing. Throws what the model throws.
/// With a `tape`, whose inputs are the snapshot's sizes, those are variable.
std::variant<CapturedRegion, RegionEnd> capture_region(const RegionCall& call,
                                                       const std::shared_ptr<SizeTape>& tape = nullptr);

}  // namespace relight
