#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace relight {

/// A tree of calls over variables and literals: one side of a rewrite rule.
struct Pattern {
  static constexpr size_t most_variables = 4;

  /// Matches any value, and the same one wherever it appears.
  static Pattern variable(size_t number) { return {Kind::Variable, number}; }
  /// Matches a constant that is `identical` to `value`.
  template <class Literal>
    requires std::constructible_from<IValue, Literal>
  Pattern(Literal value) : kind(Kind::Literal), literal(value) {}
  /// Matches the result of any overload whose inputs match.
  Pattern(std::string_view op, std::vector<Pattern> inputs)
      : kind(Kind::Call), op(Symbol(op)), inputs(std::move(inputs)) {}

  enum class Kind : uint8_t { Variable, Literal, Call };

  Kind kind;
  size_t number = 0;
  IValue literal;
  std::optional<Symbol> op;
  std::vector<Pattern> inputs;

 private:
  Pattern(Kind kind, size_t number) : kind(kind), number(number) {}
};

/// The values that a pattern matched.
struct Bindings {
  Value* operator[](const Pattern& variable) const { return variables.at(variable.number); }

  Value* result;
  std::array<Value*, Pattern::most_variables> variables{};
};

struct Rule {
  using Condition = std::function<bool(const Bindings&)>;

  Rule when(Condition holds) && {
    condition = std::move(holds);
    return std::move(*this);
  }
  /// Says that the matched call returns the very tensor that replaces it, so that no write can tell them apart.
  Rule as_identity() && {
    is_identity = true;
    return std::move(*this);
  }

  std::string name;
  Pattern from;
  Pattern to;
  Condition condition;
  bool is_identity = false;
};

inline Rule rule(std::string name, Pattern from, Pattern to) {
  return {std::move(name), std::move(from), std::move(to)};
}

/// Applies `rules` until none matches. New nodes take the location of the node that they replace.
///
/// It owns alias safety, so that rules need not: it never looks through a value that may be written, and never
/// turns a fresh tensor into an alias that a write or the caller could observe. Returns whether the graph changed.
bool rewrite(Graph& graph, const std::vector<Rule>& rules);

}  // namespace relight
