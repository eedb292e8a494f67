#include "api/export/phase_cover.h"

#include <numeric>

#include "api/export/refusals.h"
#include "ir/sizes/size_tape.h"
#include "passes/lowering/lower_region.h"
#include "runtime/dispatch/modes.h"
#include "runtime/interpreter/interpreter.h"

namespace relight {
namespace {

/// Each transition has its own sequence of kernel calls, so a model that pins a size has no small library.
constexpr size_t most_transitions = 64;

class Coverer {
 public:
  Coverer(const SizedCall& call, const StateForm& state, const CpuTarget& target)
      : call_(call), grid_(call.grid), state_(state), target_(target), left_(grid_.point_count()) {
    std::iota(left_.begin(), left_.end(), 0);
  }

  PhaseCover cover(const std::function<size_t(StateForm)>& phase_of) {
    while (!left_.empty()) {
      const size_t point = left_.back();
      std::optional<WholeCall> whole = grid_.axes().empty() ? std::nullopt : plan_variable_sizes(point);
      if (!whole) whole = plan_plain_sizes(point);
      if (whole) add(std::move(*whole), point, phase_of);
      if (cover_.raised && !cover_.transitions.empty()) std::rethrow_exception(cover_.raised);
    }
    return std::move(cover_);
  }

 private:
  /// Why the last plan served fewer points than it might have.
  struct Hindrance {
    std::optional<Error> error;  ///< What planning with variable sizes threw.
    SizeProgram guards;          ///< The sizes for which it would throw the same.
    std::optional<Location> pin;
  };

  WholeCall plan(size_t point, const std::shared_ptr<SizeTape>& tape) const {
    try {
      WholeCall whole = capture_whole_call(call_, point, state_, tape);
      Standalone::Transition& transition = whole.transition;
      // Products take their precision from the modes as they are decomposed.
      const ScopedModes modes({.precision = call_.call.model->modes_for(*call_.call.entry).precision});
      lower_region(*transition.graph, target_);
      refuse_dispatched(*transition.graph);
      transition.steps = std::make_shared<const StandaloneSteps>(*transition.graph, transition.writes.size(), target_);
      return whole;
    } catch (const Obstacle& obstacle) {
      refuse_obstacle(*obstacle.node, obstacle.reason);
    } catch (const NeedsData& stop) {
      fail(ErrorKind::Unsupported, "an operator needs the interpreter: {}", stop.reason);
    }
  }

  /// Returns nothing if that fails, and plain sizes may do better.
  std::optional<WholeCall> plan_variable_sizes(size_t point) {
    const auto tape = std::make_shared<SizeTape>(grid_.sizes_at(point));
    std::optional<WholeCall> whole;
    hindrance_ = {};
    try {
      whole = plan(point, tape);
    } catch (const Error& error) {
      hindrance_.error = error;
    }
    if (!tape->pins.empty()) hindrance_.pin = tape->pins.front();
    hindrance_.guards = tape->finish();
    if (!whole || whole->next.is_variable() || !hindrance_.guards.run(grid_.sizes_at(point))) return std::nullopt;
    whole->transition.sizes = hindrance_.guards;
    return whole;
  }

  /// Returns nothing if the model raises.
  std::optional<WholeCall> plan_plain_sizes(size_t point) {
    try {
      return plan(point, nullptr);
    } catch (Error& error) {
      const bool is_guarded = hindrance_.error && hindrance_.error->message() == error.message();
      if (!grid_.axes().empty()) error.add_note("sizes: " + grid_.describe(point));
      if (error.kind() != ErrorKind::Model) throw;
      cover_.raised = std::current_exception();
      std::erase_if(left_, [&](size_t other) {
        return other == point || (is_guarded && hindrance_.guards.run(grid_.sizes_at(other)));
      });
      return std::nullopt;
    }
  }

  void add(WholeCall whole, size_t point, const std::function<size_t(StateForm)>& phase_of) {
    if (cover_.transitions.size() == most_transitions) refuse_many_plans();
    if (cover_.transitions.empty()) cover_.signature = Signature(whole.inputs, whole.outputs, grid_.point_count());
    if (!cover_.signature.has_results_like(whole.outputs)) {
      fail(ErrorKind::Unsupported, "the number, types or ranks of the results of {} change with its sizes, at {}",
           call_.call.entry->name(), grid_.describe(point));
    }
    Standalone::Transition& transition = cover_.transitions.emplace_back(std::move(whole.transition));
    transition.next_phase = phase_of(std::move(whole.next));
    const auto serves = [&](size_t other) {
      const bool is_plain = transition.sizes.input_count() == 0;
      if (is_plain && other != point) return false;
      const std::optional<SizeValues> values = is_plain ? SizeValues() : transition.sizes.run(grid_.sizes_at(other));
      if (!values) return false;
      transition.points.push_back(other);
      transition.most_bytes = std::max(transition.most_bytes, (*values)(transition.steps->bytes));
      cover_.signature.set_sizes(other, whole.inputs, whole.outputs, *values);
      return true;
    };
    std::erase_if(left_, serves);
  }

  [[noreturn]] void refuse_many_plans() const {
    const std::string subject = fmt::format("its sizes need more than {} different plans", most_transitions);
    Error error(ErrorKind::Unsupported, hindrance_.pin ? subject + ", since a plan holds for only one size" : subject);
    if (hindrance_.error) error.add_note(fmt::format("with variable sizes: {}", hindrance_.error->what()));
    if (!hindrance_.error && hindrance_.pin) model_location(*hindrance_.pin).annotate(error);
    throw std::move(error);
  }

  const SizedCall& call_;
  const SizeGrid& grid_;
  const StateForm& state_;
  const CpuTarget& target_;
  std::vector<size_t> left_;  ///< The points that nothing serves yet, in their order.
  Hindrance hindrance_;
  PhaseCover cover_;
};

}  // namespace

PhaseCover cover_phase(const SizedCall& call, const StateForm& state, const CpuTarget& target,
                       const std::function<size_t(StateForm)>& phase_of) {
  return Coverer(call, state, target).cover(phase_of);
}

}  // namespace relight
