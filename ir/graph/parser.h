#pragma once

#include <memory>
#include <string>

#include "ir/graph/named_graph.h"
#include "ir/schema.h"
#include "ir/schema/scanner.h"

namespace relight {

/// Reads the text that the printer writes, and verifies it. Indentation and line ends do not matter.
///
/// Calls are resolved against `table` by their inputs' types, and may leave out arguments that have defaults.
/// Throws an `ErrorKind::File` error that points into `file`.
std::shared_ptr<Graph> parse_graph(std::string text, const SchemaTable& table, std::string file = "<ir>");

/// The same for the text of one or more functions. Calls between them stay calls by name.
std::vector<NamedGraph> parse_graphs(std::string text, const SchemaTable& table, std::string file = "<ir>");

/// Reads what `attribute_text` writes into the attribute `name` of `node`, whose outputs must be there already.
void parse_attribute(Scanner& in, const SchemaTable& table, JitNode& node, Symbol name);

}  // namespace relight
