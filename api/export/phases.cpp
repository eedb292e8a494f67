#include "api/export/phases.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "api/export/refusals.h"
#include "api/export/whole_call.h"
#include "passes/lowering/lower_region.h"
#include "runtime/dispatch/modes.h"
#include "runtime/interpreter/interpreter.h"

namespace relight {
namespace {

/// Each phase has its own sequence of kernel calls, so a state that keeps changing its form has no finite library.
constexpr size_t most_phases = 32;

std::string text_of(const NamedValues& values) {
  std::string text;
  for (const auto& [name, value] : values) text += (text.empty() ? "" : ", ") + to_string(value);
  return "(" + text + ")";
}

std::string elements_of(const StateForm& state) {
  std::string bytes(state.bytes(), '\0');
  for (const auto& [source, offset] : state.buffers())
    std::memcpy(&bytes[offset], source.bytes(), source.numel() * size_of(source.dtype()));
  return bytes;
}

class Explorer {
 public:
  Explorer(std::span<const BoundCall> calls, const Target& target)
      : calls_(calls), target_(target), forms_{StateForm(calls[0].arguments[0].to_object())}, raised_(calls.size()) {}

  Phases explore() {
    Phases phases{std::vector<Phases::Method>(calls_.size()), elements_of(forms_[0])};
    for (size_t phase = 0; phase < forms_.size(); ++phase) {  // NOLINT(modernize-loop-convert): it finds more forms.
      phases.state_bytes = std::max(phases.state_bytes, forms_[phase].bytes());
      for (size_t i = 0; i < calls_.size(); ++i) add_transition(i, forms_[phase], phases.methods[i]);
    }
    for (size_t i = 0; i < calls_.size(); ++i) {
      if (!ever_returns(phases.methods[i])) std::rethrow_exception(raised_[i]);
    }
    // Only now, since a state that never settles should be refused before the work is done for each of its forms.
    for (const Phases::Method& method : phases.methods) {
      for (const Standalone::Transition& transition : method.by_phase) {
        if (transition.graph) lower(*transition.graph);
      }
    }
    return phases;
  }

 private:
  static bool ever_returns(const Phases::Method& method) {
    return std::ranges::any_of(method.by_phase, [](const auto& transition) { return transition.graph != nullptr; });
  }

  /// Returns nothing if the model raises.
  std::optional<WholeCall> capture(size_t call, const StateForm& state) {
    try {
      return capture_whole_call(calls_[call], state);
    } catch (const Obstacle& obstacle) {
      refuse_obstacle(*obstacle.node, obstacle.reason);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Model) throw;
      raised_[call] = std::current_exception();
      return std::nullopt;
    }
  }

  void add_transition(size_t call, const StateForm& state, Phases::Method& method) {
    std::optional<WholeCall> whole = capture(call, state);
    if (!whole) {
      method.by_phase.emplace_back();
      return;
    }
    if (ever_returns(method) && text_of(method.outputs) != text_of(whole->outputs)) {
      fail(ErrorKind::Unsupported, "the results of {} change with the state, from {} to {}", calls_[call].entry->name(),
           text_of(method.outputs), text_of(whole->outputs));
    }
    whole->transition.next_phase = phase_of(std::move(whole->next), state);
    method.by_phase.push_back(std::move(whole->transition));
    method.inputs = std::move(whole->inputs);
    method.outputs = std::move(whole->outputs);
  }

  size_t phase_of(StateForm form, const StateForm& before) {
    if (const auto known = std::ranges::find(forms_, form); known != forms_.end()) return known - forms_.begin();
    if (forms_.size() == most_phases) {
      const std::string example = before.difference(form);
      fail(ErrorKind::Unsupported, "the numbers and sizes in its state take more than {} different values{}{}",
           most_phases, example.empty() ? "" : ": ", example);
    }
    forms_.push_back(std::move(form));
    return forms_.size() - 1;
  }

  /// Products take their precision from the modes as they are decomposed.
  void lower(Graph& graph) const {
    const ScopedModes modes({.precision = calls_[0].model->modes_for(*calls_[0].entry).precision});
    lower_region(graph, target_);
    refuse_dispatched(graph);
  }

  std::span<const BoundCall> calls_;
  const Target& target_;
  std::deque<StateForm> forms_;             ///< The form of the state in each phase.
  std::vector<std::exception_ptr> raised_;  ///< What each call has raised, if anything.
};

}  // namespace

Phases explore_phases(std::span<const BoundCall> calls, const Target& target) {
  try {
    return Explorer(calls, target).explore();
  } catch (const NeedsData& stop) {
    fail(ErrorKind::Unsupported, "an operator needs the interpreter: {}", stop.reason);
  }
}

}  // namespace relight
