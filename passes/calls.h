#pragma once

#include "ir/match_schema.h"
#include "runtime/dispatch/dispatcher.h"

/// Recognizing and emitting calls, for the passes that know some operators by name.
namespace relight {

/// Whether `node` is a resolved call of any overload of the operator `name`, such as `aten::add`.
inline bool calls(const JitNode& node, std::string_view name) { return node.schema() && node.kind().str() == name; }

/// The argument `name` of a resolved call, if there is one and it is a constant; else null.
inline const IValue* constant_argument(const JitNode& call, std::string_view name) {
  const std::optional<size_t> index = call.schema()->find_argument(name);
  return index ? constant_of(call.input(*index)) : nullptr;
}

inline bool is_true(const Value* condition) {
  return constant_of(condition) && identical(*constant_of(condition), true);
}

/// The result of a new call of the overload that fits.
inline Value* emit_operator(const GraphBuilder& builder, std::string_view name, const CallArguments& arguments) {
  return emit_call(builder, Dispatcher::instance(), Symbol(name), arguments)->output();
}

/// Has the readers of `node` read `results` instead, and destroys it.
inline void replace_node(JitNode& node, const Values& results) {
  for (Value* output : node.outputs()) output->replace_all_uses_with(results[output->index()]);
  node.destroy();
}

}  // namespace relight
