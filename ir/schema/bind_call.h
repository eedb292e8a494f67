#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/schema.h"

namespace relight {

using Keywords = std::vector<std::pair<std::string, IValue>>;

/// One value for each argument of `schema`, and then any varargs: those that are given, as `conform` converts them,
/// and defaults for the rest. It does for values what `match_schema` does for a graph.
///
/// Throws an `ErrorKind::Usage` error that names an argument which is missing, unknown, given twice or of another type.
std::vector<IValue> bind_call(const FunctionSchema& schema, Args positional, const Keywords& keywords = {});

/// `type`, with `Any` for each of its variables.
TypePtr without_variables(const TypePtr& type);

}  // namespace relight
