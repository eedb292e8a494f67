#pragma once

#include <functional>
#include <optional>
#include <string>

#include "api/session.h"
#include "api/verify/compare.h"

namespace relight {

/// Where an optimized model first goes wrong.
struct Fault {
  /// A pass of either pipeline; `generate_code` if a kernel differs from its own IR; or `capture` if all those agree.
  std::string pass;
  std::string node;  ///< Its operator and its place in the model. Empty if it was not found.
};

struct Mismatch {
  std::string difference;
  Fault fault;
};

/// Gives the same model each time, with these options.
using ModelLoader = std::function<std::shared_ptr<const Model>(const Options&)>;

struct Verification {
  ModelLoader load;
  Options options;  ///< The options of the model that is compared with level 0.
  MemberPath method;
  Inputs inputs;
  uint64_t seed = 0;
  Tolerance tolerance;
};

/// Compares the results, the errors and the writes to arguments of two calls in a row, the second of which shows the
/// state that the first left. On a difference, it bisects the passes and follows the wrong values back to a node.
/// If the first call fails alike at both levels, throws its error.
std::optional<Mismatch> verify(const Verification& verification);

}  // namespace relight
