#include "runtime/capture/shape_stream.h"

#include <cmath>

namespace relight {
namespace {

constexpr int64_t most_unused_plans = 3;
constexpr size_t most_remembered = 4096;
/// A shorter plan is made in a few milliseconds.
constexpr int64_t least_steps = 100;
/// Planning a step takes about as long as the dispatcher needs for what generated code does in this many cycles.
constexpr double planned_cycles_per_step = 100'000;

}  // namespace

bool ShapeStream::deserves_plan(size_t key, double elements) {
  if (unused_plans_ < most_unused_plans || elements > most_elements_) return true;
  if (interpreted_.size() >= most_remembered) interpreted_.clear();
  return !interpreted_.insert(key).second;
}

void ShapeStream::note_plan(const Plan& plan, double elements) {
  ++unused_plans_;
  const auto steps = static_cast<double>(plan.step_count());
  const double room = planned_cycles_per_step * steps / static_cast<double>(plan.cycles() + 1);
  // Work may grow with the square of the input.
  most_elements_ = steps < least_steps ? 0 : elements * std::min(room, std::sqrt(room));
}

}  // namespace relight
