#include "api/libtorch/include/script/module.h"

#include "api/libtorch/instance.h"
#include "api/libtorch/native.h"

using relight::libtorch::guarded;
using relight::libtorch::Instance;
using relight::libtorch::native;
using relight::libtorch::wrap;

namespace torch::inline on_relight::jit {
namespace {

using Path = Module::Path;

/// The deleter of the object that stands for a module in an `IValue`, which leads back to the module.
struct ModuleKeeper {
  void operator()(const relight::Object* object) const { delete object; }

  Module module;
};

IValue call(Instance& instance, const Path& method, std::vector<IValue>& positional, const Kwargs& keywords) {
  relight::Inputs inputs;
  inputs.positional.reserve(positional.size());
  for (IValue& value : positional) inputs.positional.push_back(std::move(native(value)));
  for (const auto& [name, value] : keywords) inputs.keywords.emplace_back(name, native(value));
  try {
    return wrap(instance.call(method, inputs));
  } catch (const relight::Error& error) {
    if (error.kind() == relight::ErrorKind::Model) throw JITException(error.what());
    relight::libtorch::rethrow(error);
  }
}

std::shared_ptr<const relight::ClassType> class_at(const Instance& instance, const Path& path) {
  return guarded([&] { return instance.structure()->type_of(path); });
}

bool is_module(const relight::IValue& value) {
  return value.is(relight::IValue::Kind::Object) && value.to_object()->type->is_module();
}

using Filter = bool (*)(const relight::ClassType::Attribute& attribute, const relight::IValue& value);

bool is_any(const relight::ClassType::Attribute& /*attribute*/, const relight::IValue& /*value*/) { return true; }

bool is_submodule(const relight::ClassType::Attribute& /*attribute*/, const relight::IValue& value) {
  return is_module(value);
}

template <relight::ClassType::Role Role>
bool is_tensor_of(const relight::ClassType::Attribute& attribute, const relight::IValue& value) {
  return attribute.role == Role && value.is_tensor();
}

void find_members(const relight::Object& owner, const Path& prefix, Filter filter, bool recurses,
                  std::vector<Path>& found) {
  for (size_t slot = 0; slot < owner.slots.size(); ++slot) {
    Path path = prefix;
    path.push_back(owner.type->attributes()[slot].name);
    if (filter(owner.type->attributes()[slot], owner.slots[slot])) found.push_back(path);
    if (recurses && is_module(owner.slots[slot]))
      find_members(*owner.slots[slot].to_object(), path, filter, true, found);
  }
}

/// `found`, and the paths from the submodule at `path` to those of its members that pass `filter`, depth first.
std::vector<Path> members_of(const Instance& instance, const Path& path, Filter filter, bool recurses,
                             std::vector<Path> found = {}) {
  const std::shared_ptr<const relight::Model> model = instance.structure()->model();
  const relight::Object* owner = model->module().self.get();
  for (const std::string& name : path) owner = owner->slots[owner->type->slot(name)].to_object().get();
  find_members(*owner, {}, filter, recurses, found);
  return found;
}

constexpr Filter is_parameter = is_tensor_of<relight::ClassType::Role::Parameter>;
constexpr Filter is_buffer = is_tensor_of<relight::ClassType::Role::Buffer>;

}  // namespace

JITException::JITException(const std::string& message) : std::runtime_error(message) {}

JITException::~JITException() = default;

IValue Method::operator()(std::vector<IValue> inputs, const Kwargs& keywords) const {
  return call(*instance_, path_, inputs, keywords);
}

const Function& Method::function() const { return instance_->function(path_); }

std::vector<std::string> Method::getArgumentNames() const {
  std::vector<std::string> names;
  for (const Argument& argument : std::span(function().getSchema().arguments()).subspan(1))
    names.push_back(argument.name());
  return names;
}

std::shared_ptr<Graph> Method::graph() const { return instance_->graph(path_); }

Module Method::owner() const { return {instance_, {path_.begin(), path_.end() - 1}}; }

Instance& Module::instance() const {
  TORCH_CHECK(instance_, "the module is empty: assign it one that torch::jit::load has returned");
  return *instance_;
}

Path Module::path_to(const std::string& name) const {
  Path path = path_;
  path.push_back(name);
  return path;
}

IValue Module::forward(std::vector<IValue> inputs, const Kwargs& keywords) const {
  return call(instance(), path_to("forward"), inputs, keywords);
}

IValue Module::operator()(std::vector<IValue> inputs) const {
  return call(instance(), instance().structure()->call_method(path_), inputs, {});
}

Method Module::get_method(const std::string& name) const {
  std::optional<Method> method = find_method(name);
  TORCH_CHECK(method, "Method '", name, "' is not defined.");
  return std::move(*method);
}

std::optional<Method> Module::find_method(const std::string& name) const {
  if (!instance_ || !class_at(*instance_, path_)->find_method(name)) return std::nullopt;
  return Method(instance_, path_to(name));
}

std::vector<Method> Module::get_methods() const {
  std::vector<Method> methods;
  for (const relight::Function* method : class_at(instance(), path_)->methods()) {
    if (method->name() != "__call__") methods.emplace_back(instance_, path_to(method->name()));  // That runs the hooks.
  }
  return methods;
}

IValue Module::attr(const std::string& name) const {
  if (!hasattr(name)) throw ObjectAttributeError(c10::str("the module does not have a field with name '", name, "'"));
  return member({name});
}

IValue Module::member(const Path& path) const {
  if (path.empty()) return *this;
  Path whole = path_;
  whole.insert(whole.end(), path.begin(), path.end());
  return guarded([&]() -> IValue {
    const relight::IValue value = instance().attribute(whole);
    if (is_module(value)) return Module(instance_, whole);
    return wrap(value.is(relight::IValue::Kind::Object) ? instance().session()->snapshot(whole).self : value);
  });
}

bool Module::hasattr(const std::string& name) const {
  if (!instance_) return false;
  const std::shared_ptr<const relight::ClassType> type = class_at(*instance_, path_);
  return type->find_slot(name) || type->find_member(name);
}

void Module::setattr(const std::string& name, const IValue& value) {
  TORCH_CHECK_NOT_IMPLEMENTED(!value.isModule(), "a submodule cannot be replaced");
  guarded([&] { instance().set_attribute(path_to(name), native(value)); });
}

TypePtr Module::type() const { return wrap(class_at(instance(), path_)); }

parameter_list Module::parameters(bool recurses) const {
  return {*this, members_of(instance(), path_, is_parameter, recurses)};
}

named_parameter_list Module::named_parameters(bool recurses) const {
  return {*this, members_of(instance(), path_, is_parameter, recurses)};
}

buffer_list Module::buffers(bool recurses) const { return {*this, members_of(instance(), path_, is_buffer, recurses)}; }

named_buffer_list Module::named_buffers(bool recurses) const {
  return {*this, members_of(instance(), path_, is_buffer, recurses)};
}

attribute_list Module::attributes(bool recurses) const {
  return {*this, members_of(instance(), path_, is_any, recurses)};
}

named_attribute_list Module::named_attributes(bool recurses) const {
  return {*this, members_of(instance(), path_, is_any, recurses)};
}

module_list Module::children() const { return {*this, members_of(instance(), path_, is_submodule, false)}; }

named_module_list Module::named_children() const { return {*this, members_of(instance(), path_, is_submodule, false)}; }

module_list Module::modules() const { return {*this, members_of(instance(), path_, is_submodule, true, {Path()})}; }

named_module_list Module::named_modules() const {
  return {*this, members_of(instance(), path_, is_submodule, true, {Path()})};
}

void Module::apply(const std::function<void(Module&)>& visit) const {
  for (Module part : modules()) visit(part);
}

void Module::train(bool is_training) {
  if (instance_) guarded([&] { instance_->session()->set_training(path_, is_training); });
}

void Module::to(ScalarType dtype, bool /*non_blocking*/) {
  if (instance_) guarded([&] { instance_->convert(path_, native(dtype)); });
}

void Module::to(Device device, bool /*non_blocking*/) {
  relight::libtorch::require_reachable(native(device));
  TORCH_CHECK_NOT_IMPLEMENTED(device.is_cpu(), "a module cannot be on the device ", device);
}

Module Module::clone(bool /*in_place*/) const {
  return guarded([&] {
    return Module(std::make_shared<Instance>(std::make_shared<relight::Session>(*instance().session())), path_);
  });
}

IValue Module::_ivalue() const {
  return wrap(std::shared_ptr<relight::Object>(new relight::Object(class_at(instance(), path_)), ModuleKeeper{*this}));
}

Module freeze(const Module& module, const std::optional<std::vector<std::string>>& /*preserved*/,
              bool /*optimizes_numerics*/) {
  TORCH_CHECK(!module.hasattr("training") || !module.is_training(),
              "Freezing is currently only implemented for modules in eval mode. Please call .eval() before freezing");
  return module.clone();
}

}  // namespace torch::inline on_relight::jit

namespace c10::inline on_relight {

IValue::IValue(const torch::jit::Module& module) : IValue(module._ivalue()) {}

bool IValue::isModule() const { return torch::jit::is_module(native(*this)); }

torch::jit::Module IValue::toModule() const {
  TORCH_CHECK(isModule(), "Expected Module but got ", tagKind());
  const auto* keeper = std::get_deleter<torch::jit::ModuleKeeper>(native(*this).to_object());
  TORCH_CHECK_NOT_IMPLEMENTED(keeper, "a module that a method has returned cannot be called; reach it with attr");
  return keeper->module;
}

}  // namespace c10::inline on_relight
