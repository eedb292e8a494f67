#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/support/source.h"
#include "ir/values/ivalue.h"

/// The syntax of TorchScript as archives hold it. PyTorch has already turned early exits, comprehensions and
/// slices of all but tuples into plain assignments and calls.
namespace relight::ast {

struct Expression {
  enum class Kind : uint8_t {
    Name,
    Literal,
    Attribute,  ///< `parts[0].name`
    Call,       ///< `parts[0](parts[1], ...)`
    Keyword,    ///< `name=parts[0]`, in a call.
    Subscript,  ///< `parts[0][parts[1]]`
    Slice,      ///< `parts[0][parts[1]:parts[2]]`, of a tuple.
    Operator,   ///< `parts[0] + parts[1]` or `-parts[0]`, where `name` is the operator's: `aten::add`.
    Choice,     ///< `parts[1] if parts[0] else parts[2]`, and so also `and` and `or`.
    Tuple,
    List,
    Dict,  ///< Keys and values alternate.
  };

  Kind kind;
  SourceRange range;
  std::string name;
  std::vector<Expression> parts;
  IValue literal;

  bool is_name(std::string_view wanted) const { return kind == Kind::Name && name == wanted; }
  /// `a.b.c` as text, or an empty string if this is anything else.
  std::string dotted_name() const;
};

struct Parameter {
  std::string name;
  std::optional<Expression> type;
  std::optional<Expression> default_value;
  bool is_keyword_only = false;
};

struct Statement {
  enum class Kind : uint8_t {
    Assign,  ///< `target : type = value`, of which only one of `target` and `value` is needed.
    Return,  ///< `return value`
    If,      ///< `if value: body else: otherwise`
    While,   ///< `while value: body`
    For,     ///< `for target in value: body`
    With,    ///< `with value as target: body`
    Def,     ///< `def name(parameters) -> type: body`
    Class,   ///< `class name(type): body`
  };

  Kind kind;
  SourceRange range;
  std::string name;
  std::optional<Expression> target;
  std::optional<Expression> type;
  std::optional<Expression> value;
  std::vector<Parameter> parameters;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
};

/// The part of a node that its kind calls for. Throws a syntax error at `owner` if the source left it out.
const Expression& required(const std::optional<Expression>& part, const Statement& owner);

}  // namespace relight::ast
