#pragma once

#include <mutex>
#include <unordered_set>

#include "runtime/capture/plan_cache.h"

namespace relight {

/// Lets the regions of one graph leave a history on a tape, and keeps the plans of their backward passes. Several
/// threads may use it.
///
/// A run of a region is a `Segment` that remembers the values that entered. To answer a backward pass, the region is
/// captured again together with its derivative, so the plan computes what it needs of the forward pass a second time.
class RegionSegments {
 public:
  RegionSegments(const Code& code, RegionCompiler& compiler) : code_(code), compiler_(compiler) {}

  /// The segment for a run of `region` that is about to start from `frame`. It must not outlive this object.
  std::shared_ptr<Segment> begin(Tape& tape, std::shared_ptr<const Region> region, const Frame& frame);

 private:
  class Run;

  const Code& code_;
  RegionCompiler& compiler_;
  std::mutex mutex_;
  PlanCache plans_;
  /// The hashes of the structures that could not be planned, and are interpreted.
  std::unordered_set<size_t> refused_;
};

}  // namespace relight
