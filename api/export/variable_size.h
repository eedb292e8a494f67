#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/values/tensor.h"

namespace relight {

/// A size that an exported function takes as a parameter.
struct VariableSize {
  std::string name;  ///< The parameter is called `size_NAME`.
  int64_t least;
  int64_t most;
  std::vector<std::pair<Tensor, int64_t>> dims;  ///< Each tensor among the call's inputs that has it, and where.
};

}  // namespace relight
