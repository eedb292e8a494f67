#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/dispatch/operator.h"

namespace relight {

/// Whether a value of `type` can be, or hold, a list or a dict.
inline bool may_be_container(const Type& type) {
  return type.may_contain(TypeKind::List) || type.may_contain(TypeKind::Dict);
}

/// An argument or a result of a schema, by its position.
struct SchemaArgument {
  enum class Kind : uint8_t { Input, Output };

  Kind kind;
  size_t index;

  bool operator==(const SchemaArgument&) const = default;
};

/// What a call may write and alias, from its operator's annotations and traits and from the values that are known.
///
///     SchemaInfo info(find_operator("aten::batch_norm"));
///     info.is_mutable("running_mean");               // True, as it may be training.
///     info.add_argument_value("training", false);
///     info.is_mutable("running_mean");               // False.
///
/// Where it cannot tell, it says that a call may write, may alias, and is not deterministic. Like c10's, it takes
/// arguments whose values it lacks to be distinct unless the schema says otherwise.
class SchemaInfo {
 public:
  /// A schema that is no operator's has no traits.
  explicit SchemaInfo(FunctionSchema schema, Traits traits = {});
  explicit SchemaInfo(const Operator& op) : SchemaInfo(op.schema, op.traits) {}

  /// Like all that take a name or a position, it throws an `ErrorKind::Usage` error if there is no such argument.
  void add_argument_value(std::string_view name, IValue value);

  /// Whether any argument may be written.
  bool is_mutable() const;
  /// Whether it, or something that shares its memory, may be written.
  bool is_mutable(SchemaArgument argument) const;
  bool is_mutable(std::string_view name) const { return is_mutable(input(name)); }
  /// Whether two calls with the same arguments may differ.
  bool is_nondeterministic() const;
  /// Whether one may be the other, or view its memory.
  bool may_alias(SchemaArgument a, SchemaArgument b) const;
  /// Whether one may alias the other or something in it.
  bool may_contain_alias(SchemaArgument a, SchemaArgument b) const;

 private:
  SchemaArgument input(std::string_view name) const;
  const Argument& formal(SchemaArgument argument) const;
  bool is_written(size_t index) const;
  /// Whether the inputs are known to overlap.
  bool values_overlap(size_t a, size_t b) const;
  /// Decides by the schema and the traits alone.
  bool is_linked(SchemaArgument a, SchemaArgument b) const;

  FunctionSchema schema_;
  Traits traits_;
  std::vector<std::optional<IValue>> values_;
};

}  // namespace relight
