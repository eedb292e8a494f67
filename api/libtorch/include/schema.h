#pragma once

#include "ivalue.h"

namespace c10 {
inline namespace on_relight {

/// An argument or a result of a method or an operator.
class Argument {
 public:
  Argument(std::string name, TypePtr type, std::optional<IValue> default_value)
      : name_(std::move(name)), type_(std::move(type)), default_value_(std::move(default_value)) {}

  const std::string& name() const { return name_; }
  const TypePtr& type() const { return type_; }
  const std::optional<IValue>& default_value() const { return default_value_; }

 private:
  std::string name_;
  TypePtr type_;
  std::optional<IValue> default_value_;
};

/// The signature of a method, whose first argument is `self`, or of an operator.
class FunctionSchema {
 public:
  FunctionSchema(std::string name, std::vector<Argument> arguments, std::vector<Argument> results, std::string text)
      : name_(std::move(name)),
        arguments_(std::move(arguments)),
        results_(std::move(results)),
        text_(std::move(text)) {}

  const std::string& name() const { return name_; }
  const std::vector<Argument>& arguments() const { return arguments_; }
  const std::vector<Argument>& returns() const { return results_; }
  friend std::ostream& operator<<(std::ostream& out, const FunctionSchema& schema) { return out << schema.text_; }

 private:
  std::string name_;
  std::vector<Argument> arguments_;
  std::vector<Argument> results_;
  std::string text_;
};

}  // namespace on_relight
}  // namespace c10
