#include "frontend/script/function_compiler.h"

#include <set>

#include "frontend/script/expression_compiler.h"

namespace relight {
namespace {

using ast::Expression;
using ast::Statement;

void collect_targets(const Expression& target, std::set<std::string>& names) {
  if (target.kind == Expression::Kind::Name) names.insert(target.name);
  if (target.kind != Expression::Kind::Tuple) return;
  for (const Expression& part : target.parts) collect_targets(part, names);
}

void collect_assigned(const std::vector<Statement>& statements, std::set<std::string>& names) {
  for (const Statement& statement : statements) {
    if (statement.target) collect_targets(*statement.target, names);
    collect_assigned(statement.body, names);
    collect_assigned(statement.otherwise, names);
  }
}

class FunctionCompiler : ExpressionCompiler {
 public:
  FunctionCompiler(const Function& function, Importer& importer, ClassType* incomplete)
      : ExpressionCompiler(function.graph().block(), importer), function_(function), incomplete_(incomplete) {}

  void compile(const Statement& definition) {
    const FunctionSchema& schema = function_.schema();
    const Block& block = function_.graph().block();
    const bool is_method =
        !schema.arguments.empty() && schema.arguments[0].type->name() == function_.qualified_name().prefix().str();
    const std::string owner = is_method ? function_.qualified_name().prefix().name() + "." : "";
    builder_.location = {definition.range, std::make_shared<Scope>(Scope{.function = owner + function_.name()})};
    for (const Argument& argument : schema.arguments) bind(argument.name, block.add_input(argument.type));
    block.add_output(emit_body(definition.body, schema.results[0].type));
  }

 private:
  /// Statements of which only the last may return. `type` is that of the result, or null to infer it.
  Value* emit_body(std::span<const Statement> body, const TypePtr& type) {
    const bool returns = !body.empty() && body.back().kind == Statement::Kind::Return;
    emit_statements(returns ? body.first(body.size() - 1) : body);
    if (returns) builder_.location.range = body.back().range;
    Value* result = returns ? emit(required(body.back().value, body.back()), type) : builder_.constant({});
    return type ? coerce(result, type) : result;
  }

  Value* emit_closure(const std::string& name) override {
    const auto closure = closures_.extract(name);
    if (!closure) fail_here("fork needs a nested function");
    scopes_.emplace_back();
    Value* result = emit_body(closure.mapped()->body, nullptr);
    scopes_.pop_back();
    return result;
  }

  void emit_statements(std::span<const Statement> statements) {
    for (const Statement& statement : statements) {
      builder_.location.range = statement.range;
      switch (statement.kind) {
        case Statement::Kind::Assign: emit_assignment(statement); break;
        case Statement::Kind::If: emit_if(statement); break;
        case Statement::Kind::While:
        case Statement::Kind::For: emit_loop(statement); break;
        case Statement::Kind::With: emit_with(statement); break;
        case Statement::Kind::Def: closures_[statement.name] = &statement; break;
        case Statement::Kind::Return: fail_here("archived code returns only at the end of a function");
        case Statement::Kind::Class: fail_here("a class cannot be defined in a function");
      }
    }
  }

  void bind(const std::string& name, Value* value) {
    const bool is_generated = name.starts_with('_') && name.find_first_not_of("0123456789", 1) == std::string::npos;
    if (value->name().empty() && !is_generated) value->set_name(name);
    scopes_.back()[name] = value;
  }

  void emit_assignment(const Statement& statement) {
    const TypePtr declared = statement.type ? importer_.resolve_type(*statement.type) : nullptr;
    Value* value = emit(required(statement.value, statement), declared);
    if (statement.target) assign(*statement.target, declared ? coerce(value, declared) : value);
  }

  void assign(const Expression& target, Value* value) {
    switch (target.kind) {
      case Expression::Kind::Name: bind(target.name, value); break;
      case Expression::Kind::Attribute: set_attribute(emit(target.parts[0]), target.name, value); break;
      case Expression::Kind::Subscript:
        emit_operator(Symbol("aten::_set_item"), {{emit(target.parts[0]), emit(target.parts[1]), value}});
        break;
      case Expression::Kind::Tuple: {
        const Values items = unpack(value, target.parts.size());
        for (size_t i = 0; i < items.size(); ++i) assign(target.parts[i], items[i]);
        break;
      }
      default: fail_at(target.range, "this cannot be assigned to");
    }
  }

  Values unpack(Value* sequence, size_t count) {
    const Type& type = *sequence->type();
    if (type.is(TypeKind::Tuple) && type.parts().size() == count) return builder_.unpack(sequence);
    const bool is_unknown = type.is(TypeKind::Never);
    if (!is_unknown && !type.is(TypeKind::List))
      fail_here(fmt::format("{} does not unpack into {} values", annotation(type), count));
    JitNode* node =
        is_unknown ? emit_unreachable(prim::list_unpack, {{sequence}}) : builder_.node(prim::list_unpack, {sequence});
    while (node->outputs().size() < count) node->add_output(is_unknown ? sequence->type() : type.element());
    return node->outputs();
  }

  void set_attribute(Value* object, const std::string& name, Value* value) {
    if (object->type()->is(TypeKind::Never)) {
      emit_unreachable(prim::set_attr, {{object, value}})->s_(attr::name, name);
      return;
    }
    const ClassType* type = object->type()->as_class();
    if (type && type == incomplete_ && !type->find_slot(name))
      incomplete_->add_attribute({name, unshaped(value->type())});
    const std::optional<size_t> slot = type ? type->find_slot(name) : std::nullopt;
    if (!slot) fail_here(fmt::format("{} has no attribute '{}'", annotation(*object->type()), name));
    builder_.node(prim::set_attr, {object, coerce(value, type->attributes()[*slot].type)})->s_(attr::name, name);
  }

  void emit_if(const Statement& statement) {
    JitNode* node = builder_.node(prim::if_, {emit_condition(required(statement.value, statement))});
    const Variables taken = within(*node->add_block(), [&] { emit_statements(statement.body); });
    const Variables skipped = within(*node->add_block(), [&] { emit_statements(statement.otherwise); });

    Variables assigned = taken;
    assigned.insert(skipped.begin(), skipped.end());
    for (const auto& [name, ignored] : assigned) {
      Value* if_true = taken.contains(name) ? taken.at(name) : find_variable(name);
      Value* if_false = skipped.contains(name) ? skipped.at(name) : find_variable(name);
      if (!if_true || !if_false) continue;  // Local to one branch.
      node->block(0)->add_output(if_true);
      node->block(1)->add_output(if_false);
      bind(name, node->add_output(join(if_true->type(), if_false->type())));
    }
  }

  Value* emit_trip_count(const Expression& range) {
    if (range.kind != Expression::Kind::Call || !range.parts[0].is_name("range") || range.parts.size() != 2) {
      fail_at(range.range, "archived code loops only over range(n)");
    }
    return coerce(emit(range.parts[1]), Type::of(TypeKind::Int));
  }

  void emit_loop(const Statement& statement) {
    const bool is_counted = statement.kind == Statement::Kind::For;
    const Expression& header = required(statement.value, statement);
    Value* trips = is_counted ? emit_trip_count(header) : builder_.constant(INT64_MAX);
    Value* go = is_counted ? builder_.constant(true) : emit_condition(header);
    JitNode* node = builder_.node(prim::loop, {trips, go});

    std::set<std::string> carried;
    collect_assigned(statement.body, carried);
    std::erase_if(carried, [&](const std::string& name) { return !find_variable(name); });

    const Block& body = *node->add_block();
    within(body, [&] {
      Value* trip = body.add_input(Type::of(TypeKind::Int));
      for (const std::string& name : carried) {
        node->add_input(find_variable(name));
        bind(name, body.add_input(unshaped(node->inputs().back()->type())));
      }
      if (statement.target) assign(*statement.target, trip);
      emit_statements(statement.body);
      builder_.location.range = statement.range;
      body.add_output(is_counted ? go : emit_condition(header));
      for (const std::string& name : carried) {
        body.add_output(coerce(find_variable(name), body.inputs()[body.outputs().size()]->type()));
      }
    });
    for (const std::string& name : carried)
      bind(name, node->add_output(body.inputs()[node->outputs().size() + 1]->type()));
  }

  /// The methods of `torch.autocast` do nothing, since PyTorch's compiler knows the class. It is null for any other
  /// manager.
  Value* emit_autocast(Value* manager) {
    const std::string& name = manager->type()->name();
    const bool is_autocast = name.starts_with("__torch__.torch.") && name.ends_with(".autocast");
    if (!is_autocast || !manager->type()->as_class() || name.starts_with("__torch__.torch.cuda.")) return nullptr;
    // The constructor's arguments are constants sooner than the attributes are.
    const auto setting = [&](std::string_view argument, const std::string& attribute) {
      const Function* constructor = manager->type()->as_class()->find_method("__init__");
      const std::optional<size_t> index = constructor ? constructor->schema().find_argument(argument) : std::nullopt;
      const JitNode& first = *manager->uses()[0].user;
      const bool is_given = index && first.is_a(prim::call_method) && first.s(attr::name) == "__init__" &&
                            first.input(0) == manager && first.owner() == manager->node()->owner();
      return is_given ? first.input(*index) : emit_attribute(manager, attribute);
    };
    Value* device =
        name.starts_with("__torch__.torch.cpu.") ? builder_.constant("cpu") : setting("device_type", "device");
    return emit_own_operator(Symbol("relight::enter_autocast"),
                             {{device, setting("dtype", "fast_dtype"), setting("enabled", "_enabled")}});
  }

  void emit_with(const Statement& statement) {
    Value* manager = emit(required(statement.value, statement));
    Value* entered = emit_method_call(manager, "__enter__", {});
    if (statement.target) assign(*statement.target, entered);
    Value* outer_autocast = emit_autocast(manager);
    emit_statements(statement.body);
    builder_.location.range = statement.range;
    if (outer_autocast) emit_own_operator(Symbol("relight::exit_autocast"), {{outer_autocast}});
    Value* exited = emit_method_call(manager, "__exit__", {Values(3, builder_.constant({}))});
    if (!manager->type()->is(TypeKind::Class)) return;
    for (const Value* result : {entered, exited}) result->node()->i_(attr::with, 1);
  }

  const Function& function_;
  ClassType* incomplete_;
  std::map<std::string, const Statement*> closures_;
};

}  // namespace

void compile_function(const Function& function, const Statement& definition, Importer& importer,
                      ClassType* incomplete) {
  FunctionCompiler(function, importer, incomplete).compile(definition);
}

}  // namespace relight
