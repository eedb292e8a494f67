#include "frontend/exported/module_builder.h"

#include <set>

#include "frontend/exported/body_compiler.h"
#include "frontend/exported/guards.h"
#include "frontend/exported/input_checks.h"
#include "ir/graph/verifier.h"
#include "ir/support/limits.h"

namespace relight::exported {
namespace {

constexpr std::string_view root_class = "__torch__.ExportedProgram";

std::string within(const std::string& owner, const std::string& path) {
  return owner.empty() ? path : owner + "." + path;
}

/// Reads attributes by their paths, and each submodule only once.
class AttributeReader {
 public:
  AttributeReader(const Emitter& emitter, Value* self) : emitter_(emitter), known_{{"", self}} {}

  Value* read(const QualifiedName& path) {
    const Nested nested;
    Value*& value = known_[path.str()];
    if (value) return value;
    Value* owner = read(path.prefix());
    const ClassType& type = *owner->type()->as_class();
    JitNode* node = emitter_.node(prim::get_attr, {owner})->s_(attr::name, path.name());
    return value = node->add_output(type.attributes()[type.slot(path.name())].type);
  }

 private:
  const Emitter& emitter_;
  std::map<std::string, Value*> known_;
};

FunctionSchema schema_of(const std::string& name, const Program& program, const TypePtr& self) {
  FunctionSchema schema{.name = Symbol(name), .arguments = {{.name = "self", .type = self}}};
  std::set<std::string> taken{"self"};
  for (const auto& [given, tree] : program.parameters) {
    std::string unique = as_identifier(given);
    while (!taken.insert(unique).second) unique += fmt::format("_{}", taken.size());
    schema.arguments.push_back({.name = unique, .type = argument_type(program, tree)});
  }
  return schema;
}

/// `inputs` are the method's, which start with `self`. Returns its result.
Value* emit_method(const Emitter& emitter, const Program& program, const std::string& owner, const Values& inputs) {
  const std::vector<Leaf> leaves = emit_leaves(emitter, program, std::span(inputs.data(), inputs.size()).subspan(1));
  emit_input_checks(emitter, program, leaves);
  emit_guards(emitter, program, leaves);

  BodyCompiler compiler(program.body, emitter, {.is_functional = program.is_functional});
  AttributeReader attributes(emitter, inputs[0]);
  for (const Weight& weight : program.weights)
    compiler.define(weight.variable, attributes.read(QualifiedName(within(owner, weight.path))));
  for (const std::string& token : program.tokens) compiler.define(token, emitter.constant({}));
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (program.arguments[i].kind == Operand::Kind::Variable)
      compiler.define(program.arguments[i].name, leaves[i].value);
  }
  compiler.compile_nodes();

  for (const auto& [variable, value] : program.writes)
    emitter.call("aten::copy_", {compiler.value(variable), compiler.value(value)});
  Values results;
  for (const Operand& result : program.results) results.push_back(compiler.value(result));
  return emit_containers(emitter, program.result, results);
}

}  // namespace

ModuleBuilder::ModuleBuilder(const SchemaTable& schemas) : schemas_(schemas) {
  archive.module = {part("").object, {unit_}};
}

const ModuleBuilder::Part& ModuleBuilder::part(const std::string& path) {
  const Nested nested;
  const auto [entry, is_new] = parts_.try_emplace(path);
  Part& made = entry->second;
  if (!is_new) return made;
  const std::string name = path.empty() ? std::string(root_class) : fmt::format("{}Part{}", root_class, parts_.size());
  made.type = std::make_shared<ClassType>(TypeKind::Class, QualifiedName(name), true);
  made.object = std::make_shared<Object>(made.type);
  // No graph reads it, but libtorch's `eval()` sets it.
  add_attribute(within(path, "training"), false, ClassType::Role::Plain);
  if (!path.empty()) add_attribute(path, made.object, ClassType::Role::Plain);
  return made;
}

void ModuleBuilder::add_attribute(const std::string& path, const IValue& value, ClassType::Role role) {
  const QualifiedName name(path);
  if (name.name().empty() || path.starts_with('.')) fail(ErrorKind::File, "'{}' is not the name of a weight", path);
  const auto& [type, object] = part(name.prefix().str());
  if (type->find_slot(name.name())) fail(ErrorKind::File, "it has two attributes named '{}'", path);
  type->add_attribute({name.name(), unshaped(value.type()), role});
  object->slots.push_back(value);
}

void ModuleBuilder::add_method(const std::string& name, const Program& program, const std::string& owner,
                               const Weights& weights) {
  std::set<std::string> added;
  for (const Weight& weight : program.weights) {
    if (added.insert(weight.path).second) add_attribute(within(owner, weight.path), weights(weight.path), weight.role);
  }

  const std::shared_ptr<ClassType>& root = part("").type;
  FunctionSchema schema = schema_of(name, program, root);
  const auto graph = std::make_shared<Graph>();
  for (const Argument& argument : schema.arguments) graph->block().add_input(argument.type)->set_name(argument.name);
  Value* result = emit_method(Emitter(graph->block(), schemas_), program, owner, graph->inputs());
  graph->block().add_output(result);
  schema.results.push_back({.type = result->type()});
  if (const std::optional<Violation> violation = find_violation(*graph))
    fail(ErrorKind::File, "its graph is not valid: {}", violation->message);
  if (root->find_method(name)) fail(ErrorKind::File, "it has two programs named '{}'", name);
  root->set_method(unit_->emplace_back(QualifiedName(QualifiedName(root->name()), name), std::move(schema), graph));

  archive.version = program.version;
  std::vector<IValue>& example = archive.traced_inputs[name];
  for (const Parameter& parameter : program.parameters) example.push_back(example_argument(program, parameter.tree));
}

}  // namespace relight::exported
