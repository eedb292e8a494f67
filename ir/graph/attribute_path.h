#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace relight {

/// How a method reaches `object`, such as `self.encoder.0`. It is empty if it is not simply an attribute.
std::string attribute_path(const Value& object);

}  // namespace relight
