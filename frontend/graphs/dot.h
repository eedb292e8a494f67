#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph/named_graph.h"

namespace relight {

/// What running a graph has shown.
struct Observations {
  std::unordered_map<const Value*, TypePtr> types;
  std::unordered_map<const JitNode*, std::set<int>> kernels;  ///< The numbers of the steps that do a node's work.
};

/// A picture for Graphviz, with a box for each operator, a frame around each module and block, and types on the edges.
/// Operators that end in the same kernel have the same colour.
///
/// It is meant to be read: constants and attributes are text in the boxes that use them, and checks that can only
/// raise or warn are left out.
std::string to_dot(const std::vector<NamedGraph>& graphs, const Observations& observations = {});

}  // namespace relight
