#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/dispatch/operator.h"

/// The C++ signatures that libtorch gives to operators, derived from their schemas.
namespace relight::libtorch {

struct Parameter {
  std::string type;
  std::string name;
  std::string default_value;  ///< It is empty if there is none.
};

struct Signature {
  const Operator* op;
  std::string name;
  std::string result;
  std::vector<Parameter> parameters;
  /// An expression for each argument of the schema, but for the four that `options` stand for.
  std::vector<std::string> operands;
  /// The expression for those four, or empty if the schema lacks them.
  std::string options;
  /// The expression for the tensor that it writes and returns, or empty.
  std::string returned;
};

// Each returns nothing for an operator that has no such form: one without tensors, one with a type that only
// TorchScript has, or one whose form is written by hand.

/// An overload with `out=` arguments becomes `NAME_out`, and takes those first.
std::optional<Signature> function_for(const Operator& op);
/// The method of the argument `self`.
std::optional<Signature> method_for(const Operator& op);

/// Drops the `overloads` that repeat an earlier one, and the defaults that would make a call ambiguous.
void disambiguate(std::vector<Signature>& overloads);

}  // namespace relight::libtorch
