#pragma once

#include <optional>
#include <string>

#include "ir/graph/graph.h"

namespace relight {

struct Violation {
  const JitNode* node;
  std::string message;
};

/// The first way in which `graph` is not valid IR. In valid IR:
///
/// - a value is defined before its uses, in their block or one around it, and lists exactly those uses;
/// - a call has an input of the right type for each of its schema's arguments, and an output for each result;
/// - a structural node has the inputs, outputs, blocks and attributes that symbol.h gives it;
/// - any other node is marked as unresolved.
std::optional<Violation> find_violation(const Graph& graph);

/// Throws `InternalError` on a violation.
void verify(const Graph& graph);

/// Whether `kind` is one of the `prim::` forms that need no schema.
bool is_structural(Symbol kind);

}  // namespace relight
