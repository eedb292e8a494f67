#include "runtime/class.h"

#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/registry.h"

// A class is registered as its operator `__new__`, whose result has its type. So it is checked, installed and removed
// with its methods, and like them is never freed.
namespace relight {
namespace {

constexpr std::string_view allocator = "__new__";

}  // namespace

Library& Library::def(std::shared_ptr<const ClassType> custom_class) {
  const QualifiedName name(custom_class->name());
  const bool is_well_named = is_custom(*custom_class) && name.prefix().prefix().str() + "." == custom_class_prefix;
  if (!custom_class->custom || !is_well_named)
    fail(ErrorKind::Usage, "{} must be written in C++, and named {}NAMESPACE.NAME", name.str(), custom_class_prefix);
  def(method_operator(name.str(), allocator).str(),
      [custom_class] { return IValue(std::make_shared<Object>(custom_class)); });
  batch_->operators.back().schema.results[0].type = std::move(custom_class);
  return *this;
}

std::shared_ptr<const ClassType> Dispatcher::find_class(std::string_view name) const {
  const Operator* op = try_find(method_operator(name, allocator).str());
  if (!op || op->schema.results.empty()) return nullptr;
  const auto type = std::dynamic_pointer_cast<const ClassType>(op->schema.results[0].type);
  return type && type->custom && type->name() == name ? type : nullptr;
}

TypePtr custom_class_named(std::string_view name) {
  return ClassType::undefined(TypeKind::Class, QualifiedName(fmt::format("{}{}", custom_class_prefix, name)));
}

IValue make_custom(const Type& named, std::shared_ptr<void> instance) {
  const std::shared_ptr<const ClassType> type = Dispatcher::instance().find_class(named.name());
  if (!type) fail(ErrorKind::Unsupported, "the class {} is not registered", named.name());
  const auto object = std::make_shared<Object>(type);
  object->instance = std::move(instance);
  return object;
}

Object& custom_object(const IValue& value, const std::type_info& wanted) {
  check(is_custom(value) && *value.to_object()->type->custom->instance_type == wanted,
        "{} is not of the C++ class that is registered now; load the model again", value);
  return *value.to_object();
}

std::shared_ptr<void> instance_of(const IValue& value, const std::type_info& wanted) {
  const Object& object = custom_object(value, wanted);
  check(object.instance != nullptr, "{} was never constructed", value);
  return object.instance;
}

std::shared_ptr<CustomClass> define_class(Library& library, const Type& named, const std::type_info& instance_type) {
  auto custom = std::make_shared<CustomClass>(CustomClass{.instance_type = &instance_type});
  const auto type = std::make_shared<ClassType>(TypeKind::Class, QualifiedName(named.name()), false);
  type->custom = custom;
  library.def(type);
  return custom;
}

void define_method(Library& library, const Type& owner, std::string_view method, CppFunction kernel) {
  const std::string_view name = method.substr(0, method.find('('));
  const std::string op = method_operator(owner.name(), name).str();
  if (name.size() == method.size()) {
    library.def(op, std::move(kernel));
    return;
  }
  const std::string_view rest = method.substr(name.size() + 1);
  library.def(fmt::format("{}({} self{}{}", op, owner.name(), rest.starts_with(')') ? "" : ", ", rest),
              AliasAnalysisKind::Conservative);
  library.impl(op, DispatchKey::CompositeImplicitAutograd, std::move(kernel));
}

}  // namespace relight
