#pragma once

#include "ivalue.h"

namespace c10 {
inline namespace on_relight {

/// An argument or a result of a method or an operator.
class Argument {
 public:
  Argument(std::string name = "", TypePtr type = TensorType::get(), std::optional<int32_t> length = std::nullopt,
           std::optional<IValue> default_value = std::nullopt, bool is_keyword_only = false)
      : name_(std::move(name)),
        type_(std::move(type)),
        length_(length),
        default_value_(std::move(default_value)),
        is_keyword_only_(is_keyword_only) {}

  const std::string& name() const { return name_; }
  const TypePtr& type() const { return type_; }
  /// The `2` of `int[2]`.
  std::optional<int32_t> N() const { return length_; }
  const std::optional<IValue>& default_value() const { return default_value_; }
  bool kwarg_only() const { return is_keyword_only_; }

 private:
  std::string name_;
  TypePtr type_;
  std::optional<int32_t> length_;
  std::optional<IValue> default_value_;
  bool is_keyword_only_;
};

/// A `CONSERVATIVE` operator may have any effect. For the others, the schema tells what they write.
enum class AliasAnalysisKind : uint8_t { CONSERVATIVE, FROM_SCHEMA, PURE_FUNCTION };

/// The signature of a method, whose first argument is `self`, or of an operator.
class FunctionSchema {
 public:
  FunctionSchema(const std::string& name, const std::string& overload, const std::vector<Argument>& arguments,
                 const std::vector<Argument>& results);
  /// Only `text` tells what the operator aliases and writes.
  FunctionSchema(std::string name, std::string overload, std::vector<Argument> arguments, std::vector<Argument> results,
                 std::string text)
      : name_(std::move(name)),
        overload_(std::move(overload)),
        arguments_(std::move(arguments)),
        results_(std::move(results)),
        text_(std::move(text)) {}

  const std::string& name() const { return name_; }
  const std::string& overload_name() const { return overload_; }
  const std::vector<Argument>& arguments() const { return arguments_; }
  const std::vector<Argument>& returns() const { return results_; }
  std::optional<int> argumentIndexWithName(std::string_view name) const {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (arguments_[i].name() == name) return static_cast<int>(i);
    }
    return std::nullopt;
  }
  AliasAnalysisKind aliasAnalysis() const { return alias_analysis_; }
  void setAliasAnalysis(AliasAnalysisKind kind) { alias_analysis_ = kind; }
  friend std::ostream& operator<<(std::ostream& out, const FunctionSchema& schema) { return out << schema.text_; }

 private:
  std::string name_;
  std::string overload_;
  std::vector<Argument> arguments_;
  std::vector<Argument> results_;
  std::string text_;
  AliasAnalysisKind alias_analysis_ = AliasAnalysisKind::CONSERVATIVE;
};

inline std::string toString(const FunctionSchema& schema) { return c10::str(schema); }

}  // namespace on_relight
}  // namespace c10

namespace torch {
inline namespace on_relight {

FunctionSchema schema(const char* text, AliasAnalysisKind alias_analysis = AliasAnalysisKind::FROM_SCHEMA);

}  // namespace on_relight
}  // namespace torch
