#pragma once

#include <optional>

#include "frontend/exported/emitter.h"
#include "ir/types/qualified_name.h"

namespace relight::exported {

/// The kind of a node that calls the operator `space.name`. Throws if that is one of the IR's own forms, such as
/// `prim::If`.
Symbol call_kind(const QualifiedName& dotted);

/// One overload of an operator.
struct Target {
  /// Reads `torch.ops.aten.add.Tensor`. Any other Python name is no operator.
  static std::optional<Target> parse(std::string_view text, const SchemaTable& schemas);

  Symbol name;
  const FunctionSchema* schema;  ///< It is null if the table lacks the overload.
};

/// An argument whose type is still open. Python passes an int for a float, and an empty list has no element type.
struct Actual {
  std::string name;  ///< It is empty for one that goes by position.
  Values values;     ///< There is one, unless it is a list.
  bool is_list = false;
};

/// Calls `target`, converting the arguments as Python's binding does, and returns the results. A number may stand for a
/// tensor. A call that does not resolve has one result, of type Never.
Values emit_operator_call(const Emitter& emitter, const Target& target, const std::vector<Actual>& actuals);

}  // namespace relight::exported
