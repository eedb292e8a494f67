#include "api/export/phases.h"

#include <algorithm>
#include <cstring>
#include <deque>

namespace relight {
namespace {

/// Each phase has its own sequence of kernel calls, so a state that keeps changing its form has no finite library.
constexpr size_t most_phases = 32;

std::string elements_of(const StateForm& state) {
  std::string bytes(state.bytes(), '\0');
  for (const auto& [source, offset] : state.buffers())
    std::memcpy(&bytes[offset], source.bytes(), source.numel() * size_of(source.dtype()));
  return bytes;
}

class Explorer {
 public:
  Explorer(std::span<const SizedCall> calls, const CpuTarget& target)
      : calls_(calls),
        target_(target),
        forms_{StateForm(calls[0].call.arguments[0].to_object())},
        raised_(calls.size()) {}

  Phases explore() {
    Phases phases{std::vector<Phases::Method>(calls_.size()), elements_of(forms_[0])};
    for (size_t phase = 0; phase < forms_.size(); ++phase) {  // NOLINT(modernize-loop-convert): it finds more forms.
      phases.state_bytes = std::max(phases.state_bytes, forms_[phase].bytes());
      for (size_t i = 0; i < calls_.size(); ++i) add_phase(i, forms_[phase], phases.methods[i]);
    }
    for (size_t i = 0; i < calls_.size(); ++i) {
      if (!ever_returns(phases.methods[i])) std::rethrow_exception(raised_[i]);
    }
    return phases;
  }

 private:
  static bool ever_returns(const Phases::Method& method) {
    return std::ranges::any_of(method.by_phase, [](const auto& transitions) { return !transitions.empty(); });
  }

  void add_phase(size_t number, const StateForm& state, Phases::Method& method) {
    const SizedCall& call = calls_[number];
    PhaseCover cover =
        cover_phase(call, state, target_, [&](StateForm next) { return phase_of(std::move(next), state); });
    if (cover.raised) {
      raised_[number] = cover.raised;
    } else if (!ever_returns(method)) {
      method.signature = std::move(cover.signature);
    } else {
      for (size_t point = 0; point < call.grid.point_count(); ++point) {
        if (method.signature.has_same_results(cover.signature, point)) continue;
        fail(ErrorKind::Unsupported, "the results of {} change with the state, from {} to {}", call.call.entry->name(),
             method.signature.results_at(point), cover.signature.results_at(point));
      }
    }
    method.by_phase.push_back(std::move(cover.transitions));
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

  std::span<const SizedCall> calls_;
  const CpuTarget& target_;
  std::deque<StateForm> forms_;             ///< The form of the state in each phase.
  std::vector<std::exception_ptr> raised_;  ///< What each call has raised, if anything.
};

}  // namespace

Phases explore_phases(std::span<const SizedCall> calls, const CpuTarget& target) {
  return Explorer(calls, target).explore();
}

}  // namespace relight
