#pragma once

#include "frontend/exported/json/json.h"
#include "frontend/exported/program.h"

namespace relight::exported {

/// Reads a graph with its subgraphs. Every device but `meta` becomes the CPU, on which the weights load too.
Body read_body(const Json& graph);

/// Reads an `Argument` that is no subgraph.
Operand read_operand(const Json& argument);

/// Reads a `SymInt`.
TracedInt read_traced_int(const Json& size);

/// Reads a `ScalarType`. Throws an `ErrorKind::Unsupported` error that names one which Relight lacks.
DType read_dtype(const Json& code);

/// The tag and the value of a union, which is an object with one member.
std::pair<std::string_view, const Json&> read_union(const Json& object);

}  // namespace relight::exported
