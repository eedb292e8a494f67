#include "api/method_call.h"

#include "ir/graph/graph_builder.h"
#include "runtime/interpreter/interpreter.h"

namespace relight {

FunctionSchema build_method_call(Graph& graph, const Object& root, const MemberPath& method) {
  const GraphBuilder builder(graph.block());
  Values inputs{graph.block().add_input(root.type)};
  const Object* owner = &root;
  for (const std::string& name : std::span(method).first(method.size() - 1)) {
    owner = owner->slots[owner->type->slot(name)].to_object().get();
    inputs[0] = builder.node(prim::get_attr, inputs)->s_(attr::name, name)->add_output(owner->type);
  }
  FunctionSchema schema = owner->type->method(method.back()).schema();
  schema.arguments[0].type = root.type;
  for (const Argument& argument : std::span(schema.arguments).subspan(1))
    inputs.push_back(graph.block().add_input(argument.type));
  graph.block().add_output(
      builder.node(prim::call_method, inputs)->s_(attr::name, method.back())->add_output(schema.results[0].type));
  return schema;
}

void run_method(const Function& method, Args arguments) { Interpreter().run(method.graph(), arguments); }

}  // namespace relight
