#include "frontend/script/expression_compiler.h"

#include <algorithm>
#include <ranges>

#include "frontend/script/upgraders.h"
#include "frontend/script/wrapped_numbers.h"
#include "ir/graph/verifier.h"
#include "ir/support/limits.h"
#include "ir/values/custom_class.h"
#include "ir/values/packed_layer.h"

namespace relight {
namespace {

using ast::Expression;

bool is_never(const Value* value) { return value->type()->is(TypeKind::Never); }

/// The alternative of `hint` that is of `kind`, or null.
TypePtr alternative(const TypePtr& hint, TypeKind kind) {
  if (!hint || hint->is(kind)) return hint;
  if (!hint->is(TypeKind::Optional) && !hint->is(TypeKind::Union)) return nullptr;
  const auto found = std::ranges::find(hint->parts(), kind, &Type::kind);
  return found == hint->parts().end() ? nullptr : *found;
}

/// The operator behind a name such as `torch.relu`, `ops.prim.dtype` or `int`.
Symbol operator_named(const QualifiedName& name) {
  static const std::map<std::string_view, std::string_view> builtins{
      {"int", "aten::Int"},         {"float", "aten::Float"}, {"bool", "aten::Bool"},
      {"complex", "aten::Complex"}, {"print", "prim::Print"}, {"min", "prim::min"},
      {"max", "prim::max"},         {"abs", "prim::abs"},     {"id", "prim::id"}};
  if (const auto builtin = builtins.find(name.str()); builtin != builtins.end()) return Symbol(builtin->second);
  return Symbol::in(name.prefix().prefix().str() == "ops" ? name.prefix().name() : "aten", name.name());
}

/// The operator that does what a method of a packed layer does.
Symbol packed_method(PackedClass packed, std::string_view method) {
  std::string_view layer = packed == PackedClass::Embedding ? "embedding_bag" : "linear";
  if (packed == PackedClass::Conv2d) layer = "conv2d";
  if (packed == PackedClass::Conv3d) layer = "conv3d";
  return Symbol::in("quantized", fmt::format("{}_{}", layer, method));
}

}  // namespace

void ExpressionCompiler::fail_here(std::string message) const { fail_at(builder_.location.range, std::move(message)); }

JitNode* ExpressionCompiler::emit_unreachable(Symbol kind, const CallArguments& arguments) const {
  JitNode* node = builder_.node(kind, arguments.positional)->s_(attr::reason, "");
  std::vector<std::string> keywords;
  for (const KeywordArgument& keyword : arguments.keywords) {
    node->add_input(keyword.value);
    keywords.push_back(keyword.name);
  }
  return keywords.empty() ? node : node->ss_(attr::keywords, std::move(keywords));
}

Value* ExpressionCompiler::find_variable(const std::string& name) const {
  for (const Variables& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.find(name); found != scope.end()) return found->second;
  }
  return nullptr;
}

ExpressionCompiler::Variables ExpressionCompiler::within(const Block& block, const std::function<void()>& body) {
  const Nested nested;
  const GraphBuilder outer = builder_;
  builder_.position = block.return_node();
  scopes_.emplace_back();
  body();
  Variables assigned = std::move(scopes_.back());
  scopes_.pop_back();
  builder_ = outer;
  return assigned;
}

Value* ExpressionCompiler::emit(const Expression& expression, const TypePtr& hint) {
  const Nested nested;
  const SourceRange outer = std::exchange(builder_.location.range, expression.range);
  Value* value = emit_unlocated(expression, hint);
  builder_.location.range = outer;
  return value;
}

Value* ExpressionCompiler::emit_unlocated(const Expression& expression, const TypePtr& hint) {
  if (std::optional<IValue> constant = importer_.find_constant(expression)) {
    const TypePtr type = unshaped(constant->type());
    return builder_.constant(std::move(*constant), type);
  }
  switch (expression.kind) {
    case Expression::Kind::Name:
      if (Value* variable = find_variable(expression.name)) return variable;
      fail_here(fmt::format("'{}' is not defined", expression.name));
    case Expression::Kind::Attribute:
      if (const std::string name = expression.dotted_name();
          name.starts_with("__torch__.") && !importer_.find_constant(expression.parts[0])) {
        const Function* function = importer_.find_function(QualifiedName(name));
        if (!function) fail_here("the archive does not define this function");
        return builder_.value(prim::constant, {}, Type::function(*function));
      }
      return emit_attribute(emit(expression.parts[0]), expression.name);
    case Expression::Kind::Subscript: {
      Value* container = emit(expression.parts[0]);
      return emit_subscript(container, emit(expression.parts[1]), hint);
    }
    case Expression::Kind::Slice: return emit_tuple_slice(expression);
    case Expression::Kind::Operator: {
      CallArguments operands;
      for (const Expression& operand : expression.parts) operands.positional.push_back(emit(operand));
      return emit_operator(Symbol(expression.name), operands);
    }
    case Expression::Kind::Call: return emit_call(expression, hint);
    case Expression::Kind::Choice: return emit_choice(expression, hint);
    case Expression::Kind::Keyword: fail_here("this call takes no keywords");
    default: return emit_container(expression, hint);
  }
}

Value* ExpressionCompiler::emit_condition(const Expression& expression) {
  Value* value = emit(expression);
  return value->type()->is(TypeKind::Bool) ? value : emit_operator(Symbol("aten::Bool"), {{value}});
}

Value* ExpressionCompiler::coerce(Value* value, const TypePtr& type) {
  if (is_never(value) && !type->is(TypeKind::Never))
    return emit_unreachable(prim::unchecked_cast, {{value}})->add_output(type);
  if (is_subtype(*value->type(), *type) || type->is(TypeKind::Never)) return builder_.cast(value, type);
  const FunctionSchema identity{.name = prim::unchecked_cast, .arguments = {{.type = type}}};
  const std::optional<Match> match = match_schema(builder_, importer_.schemas(), std::array{&identity}, {{value}});
  if (!match) fail_here(fmt::format("expected {}, but this is {}", annotation(*type), annotation(*value->type())));
  return builder_.cast(match->inputs[0], type);
}

Value* ExpressionCompiler::emit_attribute(Value* object, const std::string& name) {
  const Type& type = *object->type();
  if (is_never(object))
    return emit_unreachable(prim::get_attr, {{object}})->s_(attr::name, name)->add_output(object->type());
  if (type.is(TypeKind::Enum) && name == "name") return emit_operator(Symbol("prim::EnumName"), {{object}});
  if (type.is(TypeKind::Enum) && name == "value" && !type.as_class()->members().empty()) {
    return builder_.cast(emit_operator(Symbol("prim::EnumValue"), {{object}}),
                         type.as_class()->members()[0].value.type());
  }
  if (const auto field = std::ranges::find(type.fields(), name); field != type.fields().end()) {
    return emit_subscript(object, builder_.constant(field - type.fields().begin()), nullptr);
  }
  if (const ClassType* owner = type.as_class()) {
    if (const std::optional<size_t> slot = owner->find_slot(name)) {
      return builder_.node(prim::get_attr, {object})->s_(attr::name, name)->add_output(owner->attributes()[*slot].type);
    }
    if (const std::optional<size_t> member = owner->find_member(name))
      return builder_.constant(owner->members()[*member].value);
  }
  if (type.is(TypeKind::Tensor) || type.is(TypeKind::Device))
    return emit_operator(Symbol::in("prim", name), {{object}});
  fail_here(fmt::format("{} has no attribute '{}'", annotation(type), name));
}

Value* ExpressionCompiler::emit_subscript(Value* container, Value* key, const TypePtr& hint) {
  const Type& type = *container->type();
  if (type.is(TypeKind::Class)) {
    if (!hint) fail_here("a module that is picked by a key needs an interface type");
    return builder_.value(prim::container_index, {container, key}, hint);
  }
  if (!type.is(TypeKind::Tuple)) return emit_operator(Symbol("aten::__getitem__"), {{container, key}});

  key = coerce(key, Type::of(TypeKind::Int));
  TypePtr item = Type::of(TypeKind::Never);
  if (const IValue* constant = constant_of(key)) {
    const int64_t index = constant->to_int() + (constant->to_int() < 0 ? std::ssize(type.parts()) : 0);
    if (index < 0 || index >= std::ssize(type.parts())) fail_here("the tuple index is out of range");
    item = type.parts()[index];
  } else {
    for (const TypePtr& part : type.parts()) item = join(item, part);
  }
  return builder_.value(prim::tuple_index, {container, key}, item);
}

Value* ExpressionCompiler::emit_tuple_slice(const Expression& slice) {
  constexpr int64_t most_unknown_results = 64;  // How many an operator that Relight lacks is believed to have.
  Value* tuple = emit(slice.parts[0]);
  const IValue& first = slice.parts[1].literal;
  const IValue& last = slice.parts[2].literal;
  const bool is_tuple = tuple->type()->is(TypeKind::Tuple) || is_never(tuple);
  if (!is_tuple || !first.is(IValue::Kind::Int) || !last.is(IValue::Kind::Int))
    fail_here("archived code slices only tuples, and only between two integers");
  const int64_t size = is_never(tuple) ? most_unknown_results : std::ssize(tuple->type()->parts());
  const auto place = [&](int64_t bound) { return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size); };
  Values items;
  for (int64_t i = place(first.to_int()); i < place(last.to_int()); ++i)
    items.push_back(emit_subscript(tuple, builder_.constant(i), nullptr));
  return builder_.tuple(items);
}

Value* ExpressionCompiler::emit_choice(const Expression& choice, const TypePtr& hint) {
  JitNode* node = builder_.node(prim::if_, {emit_condition(choice.parts[0])});
  for (const Expression& arm : std::span(choice.parts).subspan(1)) {
    const Block& block = *node->add_block();
    within(block, [&] { block.add_output(emit(arm, hint)); });
  }
  return node->add_output(join(node->block(0)->outputs()[0]->type(), node->block(1)->outputs()[0]->type()));
}

Value* ExpressionCompiler::emit_container(const Expression& literal, const TypePtr& hint) {
  Values items;
  if (literal.kind == Expression::Kind::Tuple) {
    const TypePtr wanted = alternative(hint, TypeKind::Tuple);
    for (const Expression& item : literal.parts) {
      items.push_back(
          emit(item, wanted && items.size() < wanted->parts().size() ? wanted->parts()[items.size()] : nullptr));
    }
    return builder_.tuple(items);
  }

  // Item i is of part i % n of the type: a list has one part, and a dict's keys and values alternate.
  const bool is_list = literal.kind == Expression::Kind::List;
  const TypeKind kind = is_list ? TypeKind::List : TypeKind::Dict;
  const TypePtr wanted = alternative(hint, kind);
  std::vector<TypePtr> parts = wanted ? wanted->parts() : std::vector(is_list ? 1 : 2, Type::of(TypeKind::Never));
  for (const Expression& part : literal.parts) {
    TypePtr& type = parts[items.size() % parts.size()];
    Value* item = emit(part, type);
    if (!wanted) type = join(type, item->type());
    items.push_back(is_subtype(*item->type(), *type) ? item : coerce(item, type));
  }
  const Symbol constructor = is_list ? prim::list_construct : prim::dict_construct;
  if (!wanted && std::ranges::any_of(items, is_never))
    return emit_unreachable(constructor, {items})->add_output(Type::of(TypeKind::Never));
  if (items.empty() && !wanted) {
    parts.front() = Type::of(TypeKind::String);
    parts.back() = Type::of(TypeKind::Tensor);
  }
  return builder_.value(constructor, items, Type::composed(kind, std::move(parts)));
}

CallArguments ExpressionCompiler::emit_arguments(const Expression& call) {
  CallArguments arguments;
  for (const Expression& argument : std::span(call.parts).subspan(1)) {
    if (argument.kind == Expression::Kind::Keyword) {
      arguments.keywords.push_back({argument.name, emit(argument.parts[0])});
    } else {
      arguments.positional.push_back(emit(argument));
    }
  }
  return arguments;
}

Value* ExpressionCompiler::emit_call(const Expression& call, const TypePtr& hint) {
  const Expression& callee = call.parts[0];
  const std::string name = callee.dotted_name();
  const std::string first = name.substr(0, name.find('.'));
  if (!name.empty() && first != "CONSTANTS" && !find_variable(first)) {
    if (Value* result = emit_special_form(call)) return result;
    return emit_global_call(name, emit_arguments(call));
  }
  if (callee.kind == Expression::Kind::Attribute) {
    Value* self = emit(callee.parts[0]);
    if (callee.name == "tolist" && hint) return emit_to_list(self, hint);
    return emit_method_call(self, callee.name, emit_arguments(call));
  }
  const Function* function = emit(callee)->type()->callee();
  if (!function) fail_here("this cannot be called");
  return emit_global_call(function->qualified_name().str(), emit_arguments(call));
}

Value* ExpressionCompiler::emit_special_form(const Expression& call) {
  const auto is_form = [&](std::string_view name, size_t arguments) {
    return call.parts[0].is_name(name) && call.parts.size() == arguments + 1;
  };
  if (is_form("annotate", 2)) {
    const TypePtr type = importer_.resolve_type(call.parts[1]);
    return coerce(emit(call.parts[2], type), type);
  }
  if (is_form("unchecked_cast", 2)) return builder_.cast(emit(call.parts[2]), importer_.resolve_type(call.parts[1]));
  if (is_form("uninitialized", 1))
    return builder_.value(prim::uninitialized, {}, importer_.resolve_type(call.parts[1]));
  if (is_form("getattr", 2) && call.parts[2].literal.is(IValue::Kind::String)) {
    return emit_attribute(emit(call.parts[1]), call.parts[2].literal.to_str());
  }
  if (is_form("isinstance", 2)) {
    JitNode* test = builder_.node(prim::isinstance, {emit(call.parts[1])});
    return test->ty_(attr::type, tested_type(call.parts[2]))->add_output(Type::of(TypeKind::Bool));
  }
  if (is_form("fork", 1)) {
    Value* result = emit_closure(call.parts[1].name);
    return builder_.cast(result, Type::composed(TypeKind::Future, {result->type()}));
  }
  if (is_form("awaitable", 1))
    fail(ErrorKind::Unsupported, "it defers a call with torch.jit._awaitable, which Relight does not support");
  if (call.parts[0].name == "__new__" && call.parts.size() == 2) {
    const TypePtr type = importer_.resolve_type(call.parts[1]);
    if (!type->is(TypeKind::Class)) fail_here("only a class can be instantiated");
    return builder_.value(prim::create_object, {}, type);
  }
  return nullptr;
}

TypePtr ExpressionCompiler::tested_type(const Expression& classes) {
  if (classes.is_name("list")) return Type::named(TypeKind::Opaque, "AnyListType");
  if (classes.is_name("tuple")) return Type::named(TypeKind::Opaque, "AnyTupleType");
  if (classes.kind != Expression::Kind::Tuple) return importer_.resolve_type(classes);
  std::vector<TypePtr> alternatives;
  for (const Expression& part : classes.parts) alternatives.push_back(tested_type(part));
  return Type::union_of(alternatives);
}

Value* ExpressionCompiler::emit_to_list(Value* tensor, const TypePtr& type) {
  int64_t depth = 0;
  TypePtr item = type;
  for (; item->is(TypeKind::List); item = item->element()) ++depth;
  const CallArguments arguments{{tensor, builder_.constant(depth), builder_.constant(annotation(*item))}};
  return builder_.cast(emit_operator(Symbol("prim::tolist"), arguments), type);
}

Value* ExpressionCompiler::emit_global_call(const std::string& name, const CallArguments& arguments) {
  const QualifiedName qualified(name);
  if (!name.starts_with("__") || qualified.prefix().empty()) {
    const Symbol op = operator_named(qualified);
    const bool is_current = builder_.location.range.source == upgrader_source();
    for (const Function* upgrader : is_current ? std::vector<const Function*>() : importer_.upgraders(op)) {
      if (Value* result = emit_function_call(*upgrader, arguments, nullptr)) return result;
    }
    return emit_operator(op, arguments);
  }

  std::string why;
  if (const Function* function = importer_.find_function(qualified)) {
    if (Value* result = emit_function_call(*function, arguments, &why)) return result;
  } else if (const TypePtr type = importer_.find_type(qualified); type && type->is(TypeKind::Tuple)) {
    FunctionSchema constructor{.name = Symbol(qualified.name())};
    for (size_t i = 0; i < type->parts().size(); ++i)
      constructor.arguments.push_back({type->fields()[i], type->parts()[i]});
    const std::optional<Match> match =
        match_schema(builder_, importer_.schemas(), std::array{&std::as_const(constructor)}, arguments, &why);
    if (match) return builder_.value(prim::tuple_construct, match->inputs, type);
  } else {
    fail_here("the archive does not define this function");
  }
  fail_here("the arguments do not fit:" + why);
}

Value* ExpressionCompiler::emit_function_call(const Function& function, const CallArguments& arguments,
                                              std::string* why) {
  std::optional<Match> match =
      match_schema(builder_, importer_.schemas(), std::array{&function.schema()}, arguments, why);
  if (!match) return nullptr;
  match->inputs.insert(match->inputs.begin(), builder_.value(prim::constant, {}, Type::function(function)));
  return builder_.value(prim::call_function, match->inputs, match->results[0]);
}

Value* ExpressionCompiler::emit_method_call(Value* self, const std::string& name, CallArguments arguments) {
  arguments.positional.insert(arguments.positional.begin(), self);
  if (is_never(self))
    return emit_unreachable(prim::call_method, arguments)->s_(attr::name, name)->add_output(self->type());
  const ClassType* type = self->type()->as_class();
  if (!type) return emit_operator(Symbol::in("aten", name), arguments);
  if (is_custom(*type)) return emit_operator(method_operator(type->name(), name), arguments);
  if (const std::optional<PackedClass> packed = find_packed_class(type->name())) {
    const bool is_part = name == "weight" || name == "bias";
    Value* result = emit_operator(packed_method(*packed, is_part ? "unpack" : name), arguments);
    return is_part && result->type()->is(TypeKind::Tuple) ? builder_.unpack(result)[name == "weight" ? 0 : 1] : result;
  }

  const Function* method = type->find_method(name);
  if (!method) fail_here(fmt::format("{} has no method '{}'", type->name(), name));
  std::string why;
  const std::optional<Match> match =
      match_schema(builder_, importer_.schemas(), std::array{&method->schema()}, arguments, &why);
  if (!match) fail_here("the arguments do not fit:" + why);
  return builder_.node(prim::call_method, match->inputs)->s_(attr::name, name)->add_output(match->results[0]);
}

Value* ExpressionCompiler::emit_operator(Symbol name, const CallArguments& arguments) {
  // Passes take the shape of a structural node for granted, and primitives trust the composites that call them.
  if (is_structural(name) || name == prim::param || name == prim::return_ || name.space() == "relight")
    fail_here(fmt::format("archived code cannot call {}", name));
  return emit_own_operator(name, arguments);
}

Value* ExpressionCompiler::emit_own_operator(Symbol name, const CallArguments& arguments) {
  JitNode& node = *relight::emit_call(builder_, importer_.schemas(), name, arguments);
  if (takes_wrapped_number(node)) unwrap_number(node, importer_.schemas());
  const Values& results = node.outputs();
  if (results.size() == 1) return results[0];
  return results.empty() ? builder_.constant({}) : builder_.tuple(results);
}

}  // namespace relight
