#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/types/symbol.h"
#include "ir/types/type.h"
#include "ir/values/ivalue.h"

namespace relight {

struct Operator;

/// How far passes may trust a schema's alias annotations.
enum class AliasAnalysisKind : uint8_t {
  FromSchema,           ///< They tell all that the operator aliases and writes.
  PureFunction,         ///< It has none, and needs none.
  Conservative,         ///< The operator may write, keep or return any memory, and have other effects.
  InternalSpecialCase,  ///< Its traits tell what they omit.
};

/// The `(a! -> *)` after a type: which memory a value shares, and whether the operator writes it.
struct AliasInfo {
  std::vector<std::string> before;  ///< Alias sets on entry. `*` is any memory at all.
  std::vector<std::string> after;   ///< The alias sets on exit, if they change.
  bool is_write = false;

  bool operator==(const AliasInfo&) const = default;
};

/// An argument or a result.
struct Argument {
  std::string name;
  TypePtr type;
  std::optional<IValue> default_value;
  /// The `2` of `int[2]`: a single number stands for that many.
  std::optional<int> fixed_length;
  bool is_keyword_only = false;
  std::optional<AliasInfo> alias;
  /// The annotation of a list's items, as in `Tensor(a)[]`.
  std::optional<AliasInfo> item_alias;

  bool is_written() const { return (alias && alias->is_write) || (item_alias && item_alias->is_write); }
  bool is_aliased() const { return alias || item_alias; }

  /// Types that only differ in spelling, such as `int` and `SymInt`, are equal.
  bool operator==(const Argument& other) const;
};

/// The signature of one overload, such as `aten::add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor`.
struct FunctionSchema {
  Symbol name;
  std::string overload;
  std::vector<Argument> arguments;
  std::vector<Argument> results;
  bool has_varargs = false;     ///< Any arguments may follow those declared.
  bool has_varresults = false;  ///< The results are `...`.
  AliasAnalysisKind alias_analysis = AliasAnalysisKind::FromSchema;
  /// The operator that it was registered for, if any. This layer never follows the pointer.
  const Operator* op = nullptr;

  /// Throws an `ErrorKind::File` error that points at the fault.
  static FunctionSchema parse(std::string_view text);

  /// The name with the overload, such as `aten::add.Scalar`.
  std::string full_name() const;
  /// Whether some argument is annotated as written.
  bool is_mutable() const;
  std::optional<size_t> find_argument(std::string_view argument) const;

  /// Compares what their texts say.
  bool operator==(const FunctionSchema& other) const;
};

/// Text that `FunctionSchema::parse` and PyTorch read back.
std::string to_string(const FunctionSchema& schema);
std::string_view to_string(AliasAnalysisKind kind);

/// The operators that calls can resolve to.
class SchemaTable {
 public:
  virtual ~SchemaTable() = default;

  /// Lists the overloads in the order in which they are tried. The list is empty if the name is unknown. The schemas
  /// live as long as the table.
  virtual std::span<const FunctionSchema* const> overloads(Symbol name) const = 0;
  /// More overloads, which are asked for only if none of those fits a call.
  virtual std::span<const FunctionSchema* const> last_resorts(Symbol /*name*/) const { return {}; }
  /// The class that is written in C++ and has this qualified name, or null.
  virtual std::shared_ptr<const ClassType> find_class(std::string_view /*name*/) const { return nullptr; }
  /// What the host could do to get an operator that the table lacks, besides registering it. It is empty if there is
  /// nothing.
  virtual std::string remedy(Symbol /*name*/) const { return {}; }
};

}  // namespace relight

RELIGHT_FORMATTABLE(relight::FunctionSchema);
