#include "api/graph_model.h"

#include "ir/graph/graph_builder.h"
#include "ir/graph/verifier.h"

namespace relight {

std::shared_ptr<const Model> model_of(const Graph& graph, const Options& options) {
  if (const std::optional<Violation> violation = find_violation(graph)) {
    fail(ErrorKind::Usage, "the graph is not valid at {}: {}", violation->node->kind(), violation->message);
  }
  const QualifiedName name("__torch__.Graph");
  const auto type = std::make_shared<ClassType>(TypeKind::Class, name, true);
  const auto method = std::make_shared<Graph>();
  Block& body = method->block();
  FunctionSchema schema{.name = Symbol("forward"), .arguments = {{.name = "self", .type = type}}};
  body.add_input(type)->set_name("self");

  Values inputs;
  for (const Value* input : graph.inputs()) {
    const std::string argument = input->name().empty() ? fmt::format("input{}", inputs.size()) : input->name();
    schema.arguments.push_back({.name = argument, .type = unshaped(input->type())});
    inputs.push_back(body.add_input(schema.arguments.back().type));
    inputs.back()->set_name(argument);
  }
  const auto forget_sizes = [](const JitNode* node) {
    for (Value* output : node->outputs()) output->set_type(unshaped(output->type()));
  };
  const Values outputs = splice_copy(graph.block(), inputs, body.return_node(), forget_sizes);
  body.add_output(outputs.size() == 1 ? outputs[0] : GraphBuilder(body).tuple(outputs));
  schema.results.push_back({.type = body.outputs()[0]->type()});

  const auto unit = std::make_shared<CompilationUnit>();
  type->set_method(unit->emplace_back(QualifiedName(name, "forward"), std::move(schema), method));
  return std::make_shared<const Model>(Module{std::make_shared<Object>(type), {unit}}, std::make_shared<Metadata>(),
                                       options);
}

}  // namespace relight
