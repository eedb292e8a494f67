#pragma once

#include <span>
#include <unordered_map>

#include "frontend/exported/operator_calls.h"
#include "frontend/exported/program.h"

namespace relight::exported {

/// What holds for all nodes of a body, and for those of its subgraphs.
struct BodyMode {
  bool is_functional = false;  ///< As in a `Program`.
  bool is_autocast = false;    ///< The nodes leave out the casts that their traced types imply.
};

/// Writes the nodes of one body into a block. Throws an `Error` of kind File or Unsupported.
class BodyCompiler {
 public:
  BodyCompiler(const Body& body, const Emitter& emitter, BodyMode mode) : body_(body), emitter_(emitter), mode_(mode) {}

  /// Compiles `body` with `inputs` for its own, and returns its outputs.
  static Values compile(const Body& body, const Emitter& emitter, BodyMode mode, const Values& inputs);

  void define(const std::string& variable, Value* value);
  /// All inputs must be defined.
  void compile_nodes();

  const Body& body() const { return body_; }
  const Emitter& emitter() const { return emitter_; }
  BodyMode mode() const { return mode_; }

  Value* value(const std::string& variable) const;
  Value* value(const Operand& operand) const;
  /// The items of a list, or else the one value.
  Values values(const Operand& operand) const;
  /// The same for each of `inputs`, in one row.
  Values values(std::span<const NamedOperand> inputs) const;
  std::vector<Actual> actuals(std::span<const NamedOperand> inputs) const;

 private:
  void compile_node(const Node& node);
  Values call_operator(const Node& node, Target target) const;
  /// Casts the arguments as autocast did when the node was traced.
  void apply_autocast(const Node& node, const FunctionSchema& schema, std::vector<Actual>& arguments) const;
  /// Emits a node that raises if it is reached, for a target that is no operator.
  Values call_unknown(const Node& node) const;
  void define_outputs(const std::vector<Operand>& outputs, Values results);
  void define_output(const Operand& output, Value* result);

  const Body& body_;
  Emitter emitter_;
  BodyMode mode_;
  std::unordered_map<std::string, Value*> variables_;
};

}  // namespace relight::exported
