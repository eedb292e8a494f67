#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "frontend/script/ast.h"
#include "frontend/script/importer.h"
#include "ir/match_schema.h"

namespace relight {

/// Emits the nodes of expressions. The function compiler extends it with statements.
class ExpressionCompiler {
 public:
  virtual ~ExpressionCompiler() = default;

 protected:
  using Variables = std::map<std::string, Value*>;

  ExpressionCompiler(const Block& block, Importer& importer) : builder_(block), importer_(importer) {}

  /// `hint` gives an empty list or dict its type.
  Value* emit(const ast::Expression& expression, const TypePtr& hint = nullptr);
  Value* emit_condition(const ast::Expression& expression);
  /// A call's results as one value: None, the only one, or a tuple.
  Value* emit_operator(Symbol name, const CallArguments& arguments);
  /// The same for a call that the compiler itself makes, which may be to a `relight::` primitive.
  Value* emit_own_operator(Symbol name, const CallArguments& arguments);
  Value* emit_attribute(Value* object, const std::string& name);
  Value* emit_method_call(Value* self, const std::string& name, CallArguments arguments);
  /// An unresolved node, without outputs, for what is done with the result of a call that did not resolve. It never
  /// runs, but a saved archive must still say it.
  JitNode* emit_unreachable(Symbol kind, const CallArguments& arguments) const;
  /// Converts `value` as passing it for an argument of `type` would.
  Value* coerce(Value* value, const TypePtr& type);

  /// Runs `body` with nodes going to the end of `block`. Returns the variables that it assigned, and forgets them.
  Variables within(const Block& block, const std::function<void()>& body);
  /// Returns null if there is no such variable.
  Value* find_variable(const std::string& name) const;
  /// Throws an error that points at the expression or statement that is being compiled.
  [[noreturn]] void fail_here(std::string message) const;

  /// The result of the nested function `name`, which `fork` runs at once.
  virtual Value* emit_closure(const std::string& name) = 0;

  GraphBuilder builder_;
  Importer& importer_;
  std::vector<Variables> scopes_{1};

 private:
  Value* emit_unlocated(const ast::Expression& expression, const TypePtr& hint);
  Value* emit_subscript(Value* container, Value* key, const TypePtr& hint);
  Value* emit_tuple_slice(const ast::Expression& slice);
  Value* emit_choice(const ast::Expression& choice, const TypePtr& hint);
  Value* emit_container(const ast::Expression& literal, const TypePtr& hint);
  Value* emit_call(const ast::Expression& call, const TypePtr& hint);
  Value* emit_special_form(const ast::Expression& call);
  Value* emit_global_call(const std::string& name, const CallArguments& arguments);
  Value* emit_function_call(const Function& function, const CallArguments& arguments, std::string* why);
  Value* emit_to_list(Value* tensor, const TypePtr& type);
  CallArguments emit_arguments(const ast::Expression& call);
  TypePtr tested_type(const ast::Expression& classes);
};

}  // namespace relight
