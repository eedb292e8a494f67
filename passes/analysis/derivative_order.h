#pragma once

#include <set>

#include "ir/graph/module.h"

namespace relight {

/// Those of `methods` that may ask for gradients, themselves or in what they call.
std::set<std::string> differentiating_methods(const Module& module, const std::vector<std::string>& methods);

/// Whether `method` may differentiate a gradient again. That takes `create_graph`, and another request after that one.
bool differentiates_twice(const Module& module, const std::string& method);

}  // namespace relight
