#pragma once

#include <atomic>

#include "backends/cuda/kernels/launch.h"
#include "runtime/plan/plan_parts.h"

namespace relight {

struct StepSummary;

namespace cuda {

/// Steps of a plan that follow each other on the GPU.
struct Stretch {
  struct PlacedLaunch {
    BoundLaunch launch;
    std::vector<Address> operands;
  };

  /// The work of one node.
  struct Step {
    std::vector<PlacedLaunch> launches;
    std::optional<PlacedLaunch> undoing;  ///< It restores the input that the step updates in place.
    bool can_fault = false;
    std::shared_ptr<const StepSummary> summary;
  };

  /// Neighbouring steps, of which either all or none touch the plan's inputs or results.
  struct Part {
    std::span<const Step> steps;
    std::vector<uint32_t> bases;  ///< The positions in `Bases` on which its launches depend.
    bool ends_checks = false;     ///< Whether it ends with the last step that can fault.
  };

  /// Fills `parts`, once `steps` is complete.
  void divide();
  bool can_fault() const;

  /// The GPU is current, and its `launch_mutex` is held.
  void enqueue(const PlacedLaunch& placed, const Bases& bases, Handle stream) const;
  void enqueue(const Step& step, const Bases& bases, Handle stream) const;

  std::vector<Step> steps;
  std::vector<Part> parts;
  int64_t workspace_offset = 0;  ///< Where the libraries' workspace starts in the arena.
  mutable std::atomic<bool> has_run = false;
};

}  // namespace cuda
}  // namespace relight
