#include "frontend/script/hooks.h"

#include <algorithm>

#include "ir/graph/graph_builder.h"

namespace relight {
namespace {

std::vector<const Function*> hooks_in(const ClassType& type, std::string_view list) {
  std::vector<const Function*> hooks;
  if (const std::optional<size_t> member = type.find_member(list)) {
    for (const IValue& name : type.members()[*member].value.items()) hooks.push_back(&type.method(name.to_str()));
  }
  return hooks;
}

Value* call(const GraphBuilder& builder, const Function& method, const Values& inputs) {
  const auto fits = [](const Value* input, const Argument& formal) { return is_subtype(*input->type(), *formal.type); };
  if (!std::ranges::equal(inputs, method.schema().arguments, fits))
    fail(ErrorKind::File, "the hooks do not fit the arguments of {}", method.qualified_name().str());
  JitNode* node = builder.node(prim::call_method, inputs)->s_(attr::name, method.name());
  return node->add_output(method.schema().results[0].type);
}

/// A hook that returns None leaves the arguments, or the result, as they are.
bool replaces(const Value* result) { return !result->type()->is(TypeKind::None); }

}  // namespace

std::vector<const Function*> hooks_of(const ClassType& type) {
  std::vector<const Function*> hooks = hooks_in(type, pre_hook_list);
  std::ranges::copy(hooks_in(type, post_hook_list), std::back_inserter(hooks));
  return hooks;
}

void define_call_with_hooks(const std::shared_ptr<ClassType>& type, CompilationUnit& unit) {
  const std::vector<const Function*> pre_hooks = hooks_in(*type, pre_hook_list);
  const std::vector<const Function*> post_hooks = hooks_in(*type, post_hook_list);
  const Function* forward = type->find_method("forward");
  if (!forward || (pre_hooks.empty() && post_hooks.empty())) return;

  auto graph = std::make_shared<Graph>();
  const GraphBuilder builder(graph->block());
  FunctionSchema schema = forward->schema();
  Value* self = graph->block().add_input(type);
  Values inputs;
  for (const Argument& argument : std::span(schema.arguments).subspan(1))
    inputs.push_back(graph->block().add_input(argument.type));

  Value* arguments = builder.tuple(inputs);
  const TypePtr arguments_type = arguments->type();
  for (const Function* hook : pre_hooks) {
    Value* changed = call(builder, *hook, {self, arguments});
    // A lone argument may come back without its tuple.
    if (replaces(changed))
      arguments = is_subtype(*changed->type(), *arguments_type) ? changed : builder.tuple({changed});
  }
  inputs = builder.unpack(arguments);
  inputs.insert(inputs.begin(), self);
  Value* result = call(builder, *forward, inputs);
  for (const Function* hook : post_hooks) {
    if (Value* changed = call(builder, *hook, {self, arguments, result}); replaces(changed)) result = changed;
  }

  graph->block().add_output(result);
  schema.name = Symbol("__call__");
  schema.results[0].type = result->type();
  type->set_method(
      unit.emplace_back(QualifiedName(QualifiedName(type->name()), "__call__"), std::move(schema), std::move(graph)));
}

}  // namespace relight
