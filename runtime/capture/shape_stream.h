#pragma once

#include <cstdint>
#include <unordered_set>

#include "runtime/plan/plan.h"

namespace relight {

/// Decides whether a new shape of one region is worth a plan.
///
/// The gradient of a small molecule takes hundreds of tiny kernels, so planning it costs more than interpreting it
/// once. While such a region meets nothing but new shapes, each is interpreted, and is planned only if it comes again.
/// The choice rests on estimates and never on a clock, so a run repeats exactly.
class ShapeStream {
 public:
  /// `key` is the hash of a snapshot that has no plan, and `elements` counts those of its tensors.
  bool deserves_plan(size_t key, double elements);
  void note_plan(const Plan& plan, double elements);
  void note_reuse() { unused_plans_ = 0; }

 private:
  int64_t unused_plans_ = 0;  ///< How many plans were made since one was last used again.
  double most_elements_ = 0;  ///< Up to this size, interpreting is the cheaper.
  std::unordered_set<size_t> interpreted_;
};

}  // namespace relight
