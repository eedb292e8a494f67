#pragma once

#include <cstdint>
#include <string>

#include "ir/graph/named_graph.h"

namespace relight {

struct PrintOptions {
  /// A tensor constant with more elements is written as `{...}`, which reads back as a tensor without data.
  int64_t most_elements = 64;
};

/// IR text, which `parse_graph` reads back.
///
///     graph(%x : Float(4)):
///       %one : int = prim::Constant[value=1]()
///       %y : Tensor = aten::mul(%x, %one)
///       return (%y)
std::string to_string(const Graph& graph, const PrintOptions& options = {});

/// Each graph after a line such as `function "__torch__.Net.forward"`, which a lone graph goes without.
std::string to_string(const std::vector<NamedGraph>& graphs, const PrintOptions& options = {});

/// The value of an attribute, as it stands after the `=` in IR text.
std::string attribute_text(const JitNode& node, Symbol name, const PrintOptions& options = {});

}  // namespace relight
