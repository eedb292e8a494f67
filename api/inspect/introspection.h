#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "api/model.h"

namespace relight {

/// The schema of every operator that an archive can call, sorted by name.
std::vector<std::string> supported_operators();

/// The calls to one operator in a model's code.
struct OperatorUse {
  int count = 0;
  /// The calls that would fail because Relight lacks the operator, or the overload.
  std::vector<ErrorFrame> missing;
};

/// Counts the calls of each operator in all the code of the archive, whether or not inference reaches it.
std::map<std::string, OperatorUse> operator_uses(const Model& model);

/// One step of a plan, as it ran.
struct StepTime {
  std::string label;
  bool is_compiled;  ///< If this is false, the step went through the dispatcher.
  double seconds;
  double largest_share;  ///< The part of its work that falls to the busiest thread.
};

/// Runs `action`, and returns the steps that plans ran on this thread meanwhile.
std::vector<StepTime> time_steps(const std::function<void()>& action);

/// Runs `action`, and counts the operators that ran on the CPU meanwhile although their tensors were on a GPU.
std::map<std::string, int64_t> count_host_calls(const std::function<void()>& action);

/// Seeds the generator that models draw from.
void seed_generator(uint64_t seed);

}  // namespace relight
