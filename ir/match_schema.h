#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph/graph_builder.h"
#include "ir/schema.h"

namespace relight {

struct KeywordArgument {
  std::string name;
  Value* value;
};

struct CallArguments {
  Values positional;
  std::vector<KeywordArgument> keywords;
};

/// A call, resolved.
struct Match {
  const FunctionSchema* schema;
  Values inputs;  ///< One for each of the schema's arguments, then any varargs.
  std::vector<TypePtr> results;
};

/// Whether matching skips this overload. TorchScript cannot tell its arguments from those of another one: a
/// `ScalarType` is an `int`, and `out` may be given by position.
bool is_block_listed(const FunctionSchema& schema);

/// Picks the first of `overloads` that takes `arguments` as they are, or else the first that takes them after
/// implicit conversions, such as of a tensor to a number or a string to a device.
///
/// On success, `builder` has emitted the conversions and the defaults. On failure it has emitted nothing,
/// and `why`, if given, lists each overload and why it did not fit.
std::optional<Match> match_schema(const GraphBuilder& builder, const SchemaTable& table,
                                  std::span<const FunctionSchema* const> overloads, const CallArguments& arguments,
                                  std::string* why = nullptr);

/// Emits a call to the operator `name`, with an output for each result. If neither an overload nor a last resort
/// fits, the node is unresolved: it has one output of type Never, and says why.
JitNode* emit_call(const GraphBuilder& builder, const SchemaTable& table, Symbol name, const CallArguments& arguments);

}  // namespace relight
