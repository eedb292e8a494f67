#pragma once

#include <memory>
#include <string>

#include "ir/graph/graph.h"

namespace relight {

/// The body of a method or function, as IR text and GraphML hold it.
struct NamedGraph {
  std::string name;  ///< The function's name, such as `__torch__.Net.forward`. It may be empty.
  std::shared_ptr<Graph> graph;
};

}  // namespace relight
