#include "frontend/exported/body_compiler.h"

#include <algorithm>

#include "frontend/exported/higher_order.h"
#include "frontend/exported/number_calls.h"
#include "ir/budget.h"
#include "ir/support/limits.h"

namespace relight::exported {
namespace {

using Kind = Operand::Kind;

bool is_tensor(const Operand& operand) { return operand.kind == Kind::Variable && operand.type == TypeKind::Tensor; }
bool is_subject_to_autocast(DType dtype) { return is_floating(dtype) && dtype != DType::Double; }

/// The items of a list, or else the operand itself.
std::span<const Operand> items_of(const Operand& operand) {
  return operand.kind == Kind::List ? std::span(operand.items) : std::span(&operand, 1);
}

std::vector<Operand> flattened(const std::vector<Operand>& operands) {
  std::vector<Operand> row;
  for (const Operand& operand : operands) std::ranges::copy(items_of(operand), std::back_inserter(row));
  return row;
}

std::vector<TypePtr> declared_types(const std::vector<Operand>& outputs) {
  std::vector<TypePtr> types;
  for (const Operand& output : outputs) {
    const bool is_list = output.kind == Kind::List;
    types.push_back(is_list ? Type::list(Type::of(TypeKind::Tensor)) : Type::of(output.type));
  }
  return types;
}

}  // namespace

Values BodyCompiler::compile(const Body& body, const Emitter& emitter, BodyMode mode, const Values& inputs) {
  const Nested nested;
  if (inputs.size() != body.inputs.size())
    fail(ErrorKind::File, "a subgraph takes {} values, but is given {}", body.inputs.size(), inputs.size());
  BodyCompiler compiler(body, emitter, mode);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (body.inputs[i].kind == Kind::Variable) compiler.define(body.inputs[i].name, inputs[i]);
  }
  compiler.compile_nodes();
  Values outputs;
  for (const Operand& output : flattened(body.outputs)) outputs.push_back(compiler.value(output));
  return outputs;
}

void BodyCompiler::define(const std::string& variable, Value* value) {
  if (value->name().empty()) value->set_name(as_identifier(variable));
  variables_[variable] = value;
}

Value* BodyCompiler::value(const std::string& variable) const {
  const auto found = variables_.find(variable);
  if (found == variables_.end()) fail(ErrorKind::File, "its graph uses '{}' without defining it", variable);
  return found->second;
}

Value* BodyCompiler::value(const Operand& operand) const {
  switch (operand.kind) {
    case Kind::Literal: return emitter_.constant(operand.literal);
    case Kind::Variable: return value(operand.name);
    case Kind::List: return emitter_.list_of(values(operand));
    default: fail(ErrorKind::File, "its graph has a function in place of a value");
  }
}

Values BodyCompiler::values(const Operand& operand) const {
  const Nested nested;
  Values row;
  for (const Operand& item : items_of(operand)) row.push_back(value(item));
  return row;
}

Values BodyCompiler::values(std::span<const NamedOperand> inputs) const {
  Values row;
  for (const NamedOperand& input : inputs) std::ranges::copy(values(input.operand), std::back_inserter(row));
  return row;
}

std::vector<Actual> BodyCompiler::actuals(std::span<const NamedOperand> inputs) const {
  std::vector<Actual> list;
  for (const auto& [name, operand] : inputs) list.push_back({name, values(operand), operand.kind == Kind::List});
  return list;
}

void BodyCompiler::compile_nodes() {
  const Location outer = emitter_.location;
  for (const Node& node : body_.nodes) {
    checkpoint();
    check_limit(&Limits::inlined_nodes, static_cast<int64_t>(emitter_.position->graph().node_count()),
                "the number of its nodes");
    emitter_.location = node.location.range.source ? node.location : outer;
    compile_node(node);
  }
  emitter_.location = outer;
}

void BodyCompiler::compile_node(const Node& node) {
  const auto is_function = [](const NamedOperand& input) { return input.operand.kind > Kind::List; };
  if (const std::optional<Target> target = Target::parse(node.target, emitter_.schemas())) {
    define_outputs(node.outputs, call_operator(node, *target));
  } else if (const std::optional<Values> results = emit_higher_order(*this, node)) {
    define_outputs(flattened(node.outputs), *results);
  } else if (std::ranges::any_of(node.inputs, is_function)) {
    define_outputs(node.outputs, call_unknown(node));
  } else {
    Value* number = emit_number_function(emitter_, node.target, values(node.inputs));
    define_outputs(node.outputs, number ? Values{number} : call_unknown(node));
  }
}

Values BodyCompiler::call_operator(const Node& node, Target target) const {
  std::vector<Actual> arguments = actuals(node.inputs);
  // libtorch drops these calls from a saved model as unused, but keeps a raise.
  const bool asserts = target.name == Symbol("aten::_assert_scalar") || target.name == Symbol("aten::_assert_async");
  if (asserts && arguments.size() == 2) {
    Value* const message = value(node.inputs[1].operand);
    emitter_.unless(value(node.inputs[0].operand)).raise({message}, "RuntimeError");
    return {};
  }
  if (mode_.is_autocast && target.schema) apply_autocast(node, *target.schema, arguments);
  // Decomposing turned `reshape` into `view` by the strides of the example, which those of a call need not have.
  if (mode_.is_functional && node.target == "torch.ops.aten.view.default")
    target = *Target::parse("torch.ops.aten.reshape.default", emitter_.schemas());
  return emit_operator_call(emitter_, target, arguments);
}

void BodyCompiler::apply_autocast(const Node& node, const FunctionSchema& schema,
                                  std::vector<Actual>& arguments) const {
  const bool names_dtype = std::ranges::any_of(
      node.inputs, [](const NamedOperand& input) { return input.name == "dtype" && !input.operand.literal.is_none(); });
  if (names_dtype || std::ranges::any_of(schema.arguments, &Argument::is_aliased)) return;
  if (node.outputs.empty() || !is_tensor(node.outputs[0])) return;
  const DType wanted = body_.tensor(node.outputs[0].name).dtype;
  if (!is_subject_to_autocast(wanted)) return;
  // Norms take Float weights and statistics beside a narrow input, and any operator takes a single Float.
  const bool keeps_floats = schema.name.name().find("_norm") != std::string_view::npos;
  const auto needs_cast = [&](const TracedTensor& traced) {
    const bool may_stay = traced.dtype == DType::Float && (keeps_floats || traced.sizes.empty());
    return traced.dtype != wanted && is_subject_to_autocast(traced.dtype) && !may_stay;
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::span<const Operand> items = items_of(node.inputs[i].operand);
    for (size_t k = 0; k < items.size(); ++k) {
      Value*& argument = arguments[i].values[k];
      if (is_tensor(items[k]) && needs_cast(body_.tensor(items[k].name)))
        argument = emitter_.call("aten::to", {argument, emitter_.constant(wanted)});
    }
  }
}

Values BodyCompiler::call_unknown(const Node& node) const {
  Value* result = emitter_.value(call_kind(QualifiedName(node.target)), {}, Type::of(TypeKind::Never));
  result->node()->s_(attr::reason,
                     fmt::format("Relight cannot run {}; call run_decompositions() on the program before saving it, "
                                 "which replaces most such calls",
                                 node.target));
  return {result};
}

void BodyCompiler::define_outputs(const std::vector<Operand>& outputs, Values results) {
  if (outputs.size() > 1 && results.size() == 1 && results[0]->type()->is(TypeKind::Never))
    results = emitter_.unpack_as(prim::tuple_unpack, results[0], declared_types(outputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].kind == Kind::Literal) continue;
    if (i >= results.size()) fail(ErrorKind::File, "a node names {} results of {}", outputs.size(), results.size());
    define_output(outputs[i], results[i]);
  }
}

void BodyCompiler::define_output(const Operand& output, Value* result) {
  if (output.kind == Kind::List) {
    if (!result->type()->is(TypeKind::List) && !result->type()->is(TypeKind::Never))
      fail(ErrorKind::File, "a node takes its result of type {} for a list", *result->type());
    const Nested nested;
    define_outputs(output.items, emitter_.unpack_as(prim::list_unpack, result, declared_types(output.items)));
  } else if (result->type()->is(TypeKind::Optional)) {
    define(output.name, emitter_.call("aten::_unwrap_optional", {result}));
  } else {
    define(output.name, emitter_.convert(result, output.type));
  }
}

}  // namespace relight::exported
