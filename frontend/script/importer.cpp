#include "frontend/script/importer.h"

#include <algorithm>
#include <charconv>

#include "frontend/script/function_compiler.h"
#include "frontend/script/hooks.h"
#include "frontend/script/source_parser.h"
#include "frontend/script/upgraders.h"
#include "ir/graph/graph.h"
#include "ir/support/limits.h"
#include "ir/values/conform.h"
#include "ir/values/custom_class.h"
#include "ir/values/packed_layer.h"

namespace relight {
namespace {

using ast::Expression;
using ast::Statement;

/// The depth of a class whose attributes are not all known yet. Nothing may hold such a class, and so none holds
/// itself.
constexpr int64_t endless_depth = INT32_MAX;

const std::map<std::string_view, TypeKind>& simple_types() {
  static const std::map<std::string_view, TypeKind> all{
      {"Tensor", TypeKind::Tensor}, {"int", TypeKind::Int},       {"float", TypeKind::Float},
      {"bool", TypeKind::Bool},     {"str", TypeKind::String},    {"complex", TypeKind::Complex},
      {"number", TypeKind::Number}, {"Device", TypeKind::Device}, {"NoneType", TypeKind::None},
      {"Any", TypeKind::Any},       {"SymInt", TypeKind::Int}};
  return all;
}

bool is_subscript_of(const Expression& expression, std::string_view name) {
  return expression.kind == Expression::Kind::Subscript && expression.parts[0].is_name(name);
}

/// Whether `member` is an `__init__` that assigns to an attribute.
bool initializes_attributes(const Statement& member) {
  const auto assigns_attribute = [](const Statement& line) {
    return line.target && line.target->kind == Expression::Kind::Attribute;
  };
  return member.name == "__init__" && std::ranges::any_of(member.body, assigns_attribute);
}

/// Up to release 1.5, PyTorch's quantized layers declared their packed weights as a tensor. This gives the class
/// that those have now, or null for any other attribute.
TypePtr packed_weights_type(const std::string& owner, const std::string& attribute) {
  const bool is_quantized_layer =
      owner.starts_with("__torch__.torch.nn.") && owner.find(".quantized.") != std::string::npos;
  if (!is_quantized_layer || attribute != "_packed_params") return nullptr;
  if (QualifiedName(owner).name().starts_with("Linear")) return type_of(PackedClass::Linear);
  return type_of(owner.ends_with("3d") ? PackedClass::Conv3d : PackedClass::Conv2d);
}

IValue conformed(const IValue& value, const TypePtr& type, const SourceRange& range) {
  std::optional<IValue> fitted = conform(value, type);
  if (!fitted) fail_at(range, fmt::format("expected a value of type {}", annotation(*type)));
  return std::move(*fitted);
}

}  // namespace

const TypePtr& record_function_type() {
  static const TypePtr type = Type::named(TypeKind::Int, "int");
  return type;
}

Importer::Importer(SourceFinder find_source, const SchemaTable& schemas, int version)
    : find_source_(std::move(find_source)), schemas_(schemas), version_(version) {}

const Statement* Importer::find_definition(const QualifiedName& name, Statement::Kind kind) {
  const QualifiedName module = name.prefix();
  const auto [entry, is_new] = modules_.try_emplace(module);
  Definitions& definitions = entry->second;
  if (is_new) {
    const std::shared_ptr<const Source> source =
        module.str() == upgrader_module ? upgrader_source() : find_source_(module);
    for (Statement& statement : source ? parse_source(source) : std::vector<Statement>()) {
      const std::string key = statement.name;
      if (!key.empty()) definitions.emplace(key, std::move(statement));
    }
  }
  const auto found = definitions.find(name.name());
  return found != definitions.end() && found->second.kind == kind ? &found->second : nullptr;
}

TypePtr Importer::find_type(const QualifiedName& name) {
  if (being_defined_.contains(name)) fail(ErrorKind::File, "the type {} contains itself", name.str());
  if (const auto known = types_.find(name); known != types_.end()) return known->second;
  if (const std::optional<PackedClass> packed = find_packed_class(name.str())) return type_of(*packed);
  if (name.str().starts_with(custom_class_prefix)) {
    if (TypePtr custom = schemas_.find_class(name.str())) return types_[name] = std::move(custom);
    fail(ErrorKind::Unsupported,
         "it uses the custom C++ class {}, which is not registered; load a plug-in that defines it first, with "
         "relight.load_library or --plugin",
         name.str().substr(custom_class_prefix.size()));
  }
  const Statement* definition = find_definition(name, Statement::Kind::Class);
  if (!definition) return nullptr;
  const Nested nested;
  const bool is_named_tuple = definition->type && definition->type->is_name("NamedTuple");
  return is_named_tuple ? define_named_tuple(name, *definition) : define_class(name, *definition);
}

TypePtr Importer::define_named_tuple(const QualifiedName& name, const Statement& definition) {
  being_defined_.insert(name);
  std::vector<std::string> fields;
  std::vector<TypePtr> types;
  for (const Statement& field : definition.body) {
    fields.push_back(required(field.target, field).name);
    types.push_back(resolve_type(required(field.type, field)));
  }
  being_defined_.erase(name);
  return types_[name] = Type::named_tuple(name.str(), std::move(fields), std::move(types));
}

TypePtr Importer::define_class(const QualifiedName& name, const Statement& definition) {
  const std::string base = definition.type ? definition.type->name : "";
  TypeKind kind = base == "Enum" ? TypeKind::Enum : TypeKind::Class;
  if (base.ends_with("Interface")) kind = TypeKind::Interface;
  const auto type = std::make_shared<ClassType>(kind, name, base.starts_with("Module"));

  being_defined_.insert(name);
  define_fields(*type, definition);
  being_defined_.erase(name);
  types_[name] = type;
  const bool is_incomplete = kind == TypeKind::Class && type->attributes().empty() &&
                             std::ranges::any_of(definition.body, initializes_attributes);
  class_depths_[type.get()] = endless_depth;
  if (!is_incomplete) measure_depth(*type);

  for (const Statement& method : definition.body) {
    if (method.kind == Statement::Kind::Def) type->set_method(declare(QualifiedName(name, method.name), method, type));
  }
  if (is_incomplete) infer_attributes(*type);
  define_call_with_hooks(type, *unit_);
  return type;
}

void Importer::infer_attributes(ClassType& type) {
  const auto constructor = std::ranges::find(pending_, type.find_method("__init__"), &Pending::first);
  if (constructor != pending_.end()) {
    const auto [function, definition] = *constructor;
    pending_.erase(constructor);
    compile_function(*function, *definition, *this, &type);
  }
  measure_depth(type);
}

void Importer::measure_depth(const ClassType& type) {
  int64_t depth = 0;
  for (const ClassType::Attribute& attribute : type.attributes()) depth = std::max(depth, depth_of(*attribute.type));
  for (const ClassType::Member& member : type.members()) depth = std::max(depth, depth_of(*member.value.type()));
  if (depth >= endless_depth) fail(ErrorKind::File, "the type {} contains itself", type.name());
  check_limit(&Limits::nesting, class_depths_[&type] = depth + 1, "the depth of its classes");
}

int64_t Importer::depth_of(const Type& type) {
  int64_t depth = type.as_class() ? class_depths_[&type] : 0;
  for (const TypePtr& part : type.parts()) depth = std::max(depth, depth_of(*part) + 1);
  return depth;
}

void Importer::define_fields(ClassType& type, const Statement& definition) {
  std::map<std::string, ClassType::Role> roles;
  const auto add_attribute = [&](const std::string& name, const Expression& annotation) {
    const TypePtr packed = annotation.is_name("Tensor") ? packed_weights_type(type.name(), name) : nullptr;
    type.add_attribute({name, packed ? packed : resolve_type(annotation), roles[name]});
  };
  for (const Statement& field : definition.body) {
    if (field.kind == Statement::Kind::Def) continue;
    const Expression& target = required(field.target, field);
    if (target.is_name("__parameters__") || target.is_name("__buffers__")) {
      for (const Expression& name : required(field.value, field).parts) {
        roles[name.literal.to_str()] =
            target.name == "__buffers__" ? ClassType::Role::Buffer : ClassType::Role::Parameter;
      }
    } else if (is_subscript_of(target, "__annotations__")) {  // A name that is no identifier.
      add_attribute(target.parts[1].literal.to_str(), required(field.value, field));
    } else if (field.type && !is_subscript_of(*field.type, "Final")) {
      add_attribute(target.name, *field.type);
    } else if (!target.is_name("__annotations__")) {
      type.add_member(target.name, evaluate(required(field.value, field)));
    }
  }
}

const Function* Importer::find_function(const QualifiedName& name) {
  if (const auto known = functions_.find(name); known != functions_.end()) return known->second;
  const Statement* definition = find_definition(name, Statement::Kind::Def);
  return definition ? functions_[name] = &declare(name, *definition, nullptr) : nullptr;
}

std::vector<const Function*> Importer::upgraders(Symbol op) {
  std::vector<const Function*> functions;
  for (const QualifiedName& name : upgrader_names(op, version_)) functions.push_back(find_function(name));
  return functions;
}

const Function& Importer::declare(const QualifiedName& name, const Statement& definition, const TypePtr& self) {
  FunctionSchema schema{.name = Symbol(definition.name)};
  for (const ast::Parameter& parameter : definition.parameters) {
    Argument argument{.name = parameter.name, .is_keyword_only = parameter.is_keyword_only};
    if (self && schema.arguments.empty()) {
      argument.type = self;
    } else {
      argument.type = parameter.type ? resolve_type(*parameter.type) : Type::of(TypeKind::Tensor);
    }
    if (parameter.default_value) {
      argument.default_value =
          conformed(evaluate(*parameter.default_value), argument.type, parameter.default_value->range);
    }
    schema.arguments.push_back(std::move(argument));
  }
  if (self && schema.arguments.empty()) fail_at(definition.range, "a method needs a self argument");
  schema.results.push_back({.type = resolve_type(required(definition.type, definition))});

  const Function& function = unit_->emplace_back(name, std::move(schema), std::make_shared<Graph>());
  if (!self || !self->is(TypeKind::Interface)) pending_.emplace_back(&function, &definition);
  return function;
}

void Importer::compile_pending() {
  while (!pending_.empty()) {
    const auto [function, definition] = pending_.back();
    pending_.pop_back();
    compile_function(*function, *definition, *this);
  }
}

TypePtr Importer::resolve_type(const Expression& annotation) {
  if (annotation.kind == Expression::Kind::Subscript) return resolve_generic(annotation);
  if (annotation.kind == Expression::Kind::Literal && annotation.literal.is_none()) return Type::of(TypeKind::None);
  const std::string name = annotation.dotted_name();
  if (const auto simple = simple_types().find(name); simple != simple_types().end()) return Type::of(simple->second);
  if (name == "Generator" || name == "Stream" || name == "Storage") return Type::named(TypeKind::Opaque, name);
  if (name == record_function_class) return record_function_type();
  if (TypePtr type = find_type(QualifiedName(name))) return type;
  fail_at(annotation.range, "this is not a known type");
}

TypePtr Importer::resolve_generic(const Expression& annotation) {
  const Nested nested;
  const std::string& generic = annotation.parts[0].name;
  const Expression& inside = annotation.parts[1];
  std::vector<TypePtr> parts;
  for (const Expression& part :
       inside.kind == Expression::Kind::Tuple ? std::span(inside.parts) : std::span(&inside, 1)) {
    parts.push_back(resolve_type(part));
  }
  if (generic == "Tuple") return Type::tuple(std::move(parts));
  if (generic == "Union" && !parts.empty()) return Type::union_of(parts);
  if (generic == "Dict" && parts.size() == 2) return Type::dict(parts[0], parts[1]);
  if (generic == "List" && parts.size() == 1) return Type::list(parts[0]);
  if (generic == "Optional" && parts.size() == 1) return Type::optional(parts[0]);
  if (generic == "Future" && parts.size() == 1) return Type::composed(TypeKind::Future, std::move(parts));
  if ((generic == "RRef" || generic == "Await") && parts.size() == 1)
    return Type::named(TypeKind::Opaque, fmt::format("{}[{}]", generic, relight::annotation(*parts[0])));
  fail_at(annotation.range, "this is not a known type");
}

std::optional<IValue> Importer::find_constant(const Expression& expression) {
  if (expression.kind == Expression::Kind::Literal) return expression.literal;
  if (expression.kind != Expression::Kind::Attribute) return std::nullopt;
  const std::string& name = expression.name;
  if (expression.parts[0].is_name("CONSTANTS")) {
    size_t index = constants_.size();
    std::from_chars(name.data() + 1, name.data() + name.size(), index);
    if (index >= constants_.size()) fail_at(expression.range, "the archive has no such constant");
    return constants_[index];
  }
  const std::string owner = expression.parts[0].dotted_name();
  const TypePtr type = owner.starts_with("__torch__.") ? find_type(QualifiedName(owner)) : nullptr;
  if (!type || !type->is(TypeKind::Enum)) return std::nullopt;
  const std::optional<size_t> member = type->as_class()->find_member(name);
  if (!member) fail_at(expression.range, "the enumeration has no such member");
  return EnumValue{std::static_pointer_cast<const ClassType>(type), *member};
}

IValue Importer::evaluate(const Expression& expression) {
  if (std::optional<IValue> constant = find_constant(expression)) return std::move(*constant);
  const Nested nested;
  const auto evaluate_from = [&](size_t first) {
    std::vector<IValue> values;
    for (const Expression& part : std::span(expression.parts).subspan(first)) values.push_back(evaluate(part));
    return values;
  };
  const TypePtr& any = Type::of(TypeKind::Any);
  const std::string callee = expression.kind == Expression::Kind::Call ? expression.parts[0].dotted_name() : "";
  if (expression.kind == Expression::Kind::Name) return expression.name;  // In a list of hooks.
  if (expression.kind == Expression::Kind::Tuple) return IValue::tuple(evaluate_from(0));
  if (expression.kind == Expression::Kind::List)
    return conformed(IValue::list(any, evaluate_from(0)), any, expression.range);
  if (expression.kind == Expression::Kind::Dict) {
    const std::vector<IValue> items = evaluate_from(0);
    const auto dict = std::make_shared<Dict>(any, any);
    for (size_t i = 0; i < items.size(); i += 2) dict->set(items[i], items[i + 1]);
    return conformed(dict, any, expression.range);
  }
  if (callee == "annotate" && expression.parts.size() == 3) {
    return conformed(evaluate(expression.parts[2]), resolve_type(expression.parts[1]), expression.range);
  }
  if (callee == "torch.device" && expression.parts.size() == 2)
    return Device::parse(evaluate(expression.parts[1]).to_str());
  if (const TypePtr type = find_type(QualifiedName(callee))) {
    return conformed(IValue::tuple(evaluate_from(1)), type, expression.range);
  }
  fail_at(expression.range, "expected a constant");
}

}  // namespace relight
