#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph/named_graph.h"
#include "ir/schema.h"

namespace relight {

/// One flat GraphML graph, with a node for each `JitNode` in program order and an edge for each use.
/// docs/optimizer.md lists the keys. Tensor constants are written whole.
std::string to_graphml(const std::vector<NamedGraph>& graphs);

/// Reads what `to_graphml` writes, also after another tool has renamed its keys, and verifies it.
/// Throws an `ErrorKind::File` error that names the node at fault.
std::vector<NamedGraph> parse_graphml(std::string_view text, const SchemaTable& table);

}  // namespace relight
