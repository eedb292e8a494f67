#pragma once

#include <set>

#include "ir/graph/module.h"

namespace relight {

/// Those of `methods` that may ask for gradients, themselves or in what they call.
std::set<std::string> differentiating_methods(const Module& module, const std::vector<std::string>& methods);

}  // namespace relight
