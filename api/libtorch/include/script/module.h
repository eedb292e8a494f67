#pragma once

#include <functional>
#include <iosfwd>
#include <stdexcept>

#include "conversions.h"
#include "graph.h"
#include "readers.h"
#include "stack.h"

namespace relight::libtorch {
class Instance;
}  // namespace relight::libtorch

namespace torch {
inline namespace on_relight {
namespace jit {

// Programs name these through `torch::jit` too.
using at::Tensor;
using c10::Argument;
using c10::FunctionSchema;
using c10::IValue;
using c10::QualifiedName;

using Kwargs = std::unordered_map<std::string, IValue>;
using ExtraFilesMap = std::unordered_map<std::string, std::string>;

/// What a method throws if the model fails while it runs. Arguments that do not fit it are a `c10::Error`.
struct JITException : std::runtime_error {
  explicit JITException(const std::string& message);
  ~JITException() override;
};

/// What `Module::attr` throws if there is no such attribute.
struct ObjectAttributeError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Programs catch it for faults in a model's source. Here those are a `c10::Error`, so nothing throws it.
struct ErrorReport : std::exception {};

/// What `Method::function` tells.
class Function {
 public:
  explicit Function(FunctionSchema schema) : schema_(std::move(schema)) {}

  const std::string& name() const { return schema_.name(); }
  const FunctionSchema& getSchema() const { return schema_; }
  size_t num_inputs() const { return schema_.arguments().size(); }

 private:
  FunctionSchema schema_;
};

/// A method of one module, which it keeps alive.
class Method {
 public:
  Method(std::shared_ptr<relight::libtorch::Instance> instance, std::vector<std::string> path)
      : instance_(std::move(instance)), path_(std::move(path)) {}

  IValue operator()(std::vector<IValue> inputs, const Kwargs& keywords = {}) const;
  /// Replaces the arguments in `stack` by the result.
  void run(Stack& stack) const { stack = {(*this)(std::move(stack))}; }
  void run(Stack&& stack) const { run(stack); }
  const std::string& name() const { return path_.back(); }
  /// It lives as long as the module.
  const Function& function() const;
  size_t num_inputs() const { return function().num_inputs(); }
  /// They come without `self`.
  std::vector<std::string> getArgumentNames() const;
  /// It lives at least as long as the module.
  std::shared_ptr<Graph> graph() const;
  Module owner() const;

 private:
  std::shared_ptr<relight::libtorch::Instance> instance_;
  std::vector<std::string> path_;
};

template <class T>
struct Named {
  std::string name;
  T value;
};
using NameModule = Named<Module>;
using NameValue = Named<IValue>;
using NameTensor = Named<Tensor>;

template <class Item>
class Members;
using module_list = Members<Module>;
using named_module_list = Members<NameModule>;
using parameter_list = Members<Tensor>;
using named_parameter_list = Members<NameTensor>;
using buffer_list = Members<Tensor>;
using named_buffer_list = Members<NameTensor>;
using attribute_list = Members<IValue>;
using named_attribute_list = Members<NameValue>;

/// A loaded model with its state, or one of its submodules. Copies are the same module, and any thread may call it.
///
/// What changes a module, such as `eval`, `to`, `setattr` or a write to a weight, has it optimized and compiled again.
class Module {
 public:
  /// The attributes that lead from the model to a member.
  using Path = std::vector<std::string>;

  /// An empty module, which is only good for being assigned to.
  Module() = default;
  /// A module without code, to which the program gives attributes and which it can then save.
  explicit Module(const QualifiedName& class_name);
  Module(std::shared_ptr<relight::libtorch::Instance> instance, Path path)
      : instance_(std::move(instance)), path_(std::move(path)) {}

  IValue forward(std::vector<IValue> inputs, const Kwargs& keywords = {}) const;
  /// Runs `forward` between the module's hooks.
  IValue operator()(std::vector<IValue> inputs) const;
  template <class... Inputs>
  IValue run_method(const std::string& name, Inputs&&... inputs) const {
    return get_method(name)({IValue(std::forward<Inputs>(inputs))...});
  }
  Method get_method(const std::string& name) const;
  std::optional<Method> find_method(const std::string& name) const;
  std::vector<Method> get_methods() const;

  /// A write to a tensor that this gives reaches the model. A list or a dict is a copy.
  IValue attr(const std::string& name) const;
  IValue attr(const std::string& name, const IValue& otherwise) const { return hasattr(name) ? attr(name) : otherwise; }
  bool hasattr(const std::string& name) const;
  /// The module gets a copy of `value`.
  void setattr(const std::string& name, const IValue& value);
  c10::TypePtr type() const;

  // For a name that the module has, these are `setattr`. Only a module without code takes a new one.
  void register_parameter(const std::string& name, const Tensor& value, bool is_buffer) {
    register_attribute(name, TensorType::get(), value, !is_buffer, is_buffer);
  }
  void register_buffer(const std::string& name, const Tensor& value) { register_parameter(name, value, true); }
  void register_attribute(const std::string& name, const c10::TypePtr& type, const IValue& value,
                          bool is_parameter = false, bool is_buffer = false);
  void register_attribute(const std::string& name, const c10::Type* type, const IValue& value) {
    register_attribute(name, type->shared_from_this(), value);
  }
  /// The module gets a copy of `part`, which must have no code either.
  void register_module(const std::string& name, const Module& part) { register_attribute(name, part.type(), part); }

  parameter_list parameters(bool recurses = true) const;
  named_parameter_list named_parameters(bool recurses = true) const;
  buffer_list buffers(bool recurses = true) const;
  named_buffer_list named_buffers(bool recurses = true) const;
  attribute_list attributes(bool recurses = true) const;
  named_attribute_list named_attributes(bool recurses = true) const;
  module_list children() const;
  named_module_list named_children() const;
  /// These two start with the module itself.
  module_list modules() const;
  named_module_list named_modules() const;
  /// Calls `visit` on each of those.
  void apply(const std::function<void(Module&)>& visit) const;

  void train(bool is_training = true);
  void eval() { train(false); }
  bool is_training() const { return attr("training", true).toBool(); }
  /// As in libtorch, it converts all parameters and buffers, also those of integers.
  void to(ScalarType dtype, bool non_blocking = false);
  void to(Device device, bool non_blocking = false);
  void to(Device device, ScalarType dtype, bool non_blocking = false) {
    to(device, non_blocking);
    to(dtype, non_blocking);
  }

  /// A module with state of its own. The weights are shared until one is written.
  Module clone(bool in_place = false) const;
  Module deepcopy(std::optional<Device> device = std::nullopt) const {
    Module other = clone();
    other.to(device.value_or(kCPU));
    return other;
  }
  void save(const std::string& path, const ExtraFilesMap& extra_files = {}) const;
  void save(std::ostream& out, const ExtraFilesMap& extra_files = {}) const;

  /// An outline of the attributes, the methods and the submodules.
  std::string dump_to_str(bool shows_code, bool shows_attributes, bool shows_parameters) const;
  void dump(bool shows_code, bool shows_attributes, bool shows_parameters) const;

  IValue _ivalue() const;
  /// The attribute or submodule at `path` within this one.
  IValue member(const Path& path) const;

  void define(const std::string& source) RELIGHT_UNAVAILABLE("Relight compiles no Python source: script it in Python");

 private:
  relight::libtorch::Instance& instance() const;
  Path path_to(const std::string& name) const;

  std::shared_ptr<relight::libtorch::Instance> instance_;
  Path path_;
};

/// Some members of a module, bare or `Named`. Each is read only when it is reached, since a weight must be copied.
template <class Item>
class Members {
 public:
  using value_type = Item;
  using iterator = bridge::Position<Members>;

  Members(Module module, std::vector<Module::Path> paths)
      : module_(std::move(module)), paths_(std::make_shared<std::vector<Module::Path>>(std::move(paths))) {}

  size_t size() const { return paths_->size(); }
  iterator begin() const { return {*this, 0}; }
  iterator end() const { return {*this, size()}; }
  Item item(size_t index) const { return read(index, static_cast<Item*>(nullptr)); }
  /// The path of a member, with dots.
  std::string name(size_t index) const { return c10::Join(".", paths_->at(index)); }

 private:
  template <class T>
  T read(size_t index, T* /*tag*/) const {
    return module_.member(paths_->at(index)).template to<T>();
  }
  template <class T>
  Named<T> read(size_t index, Named<T>* /*tag*/) const {
    return {name(index), read(index, static_cast<T*>(nullptr))};
  }

  Module module_;
  std::shared_ptr<const std::vector<Module::Path>> paths_;
};

/// Loads an archive of TorchScript or of `torch.export`. Each of `extra_files` that the archive has gets its contents.
Module load(const std::string& path, std::optional<Device> device, ExtraFilesMap& extra_files, bool debugs = true);
Module load(std::istream& in, std::optional<Device> device, ExtraFilesMap& extra_files, bool debugs = true);
Module load(const std::string& path, std::optional<Device> device = std::nullopt, bool debugs = true);
Module load(std::istream& in, std::optional<Device> device = std::nullopt, bool debugs = true);
Module load(const std::shared_ptr<caffe2::serialize::ReadAdapterInterface>& source, std::optional<Device> device,
            ExtraFilesMap& extra_files, bool debugs = true);
Module load(const std::shared_ptr<caffe2::serialize::ReadAdapterInterface>& source,
            std::optional<Device> device = std::nullopt, bool debugs = true);

/// An archive for the lite interpreter also holds the model's code, and that is what runs.
template <class Source, class... More>
Module _load_for_mobile(Source&& source, More&&... more) {
  return load(std::forward<Source>(source), std::forward<More>(more)...);
}
namespace mobile {
using jit::Module;
}  // namespace mobile

/// Each model is frozen and optimized when it is loaded, so these give a clone, with all methods and attributes.
/// As in libtorch, they refuse a module that is training.
Module freeze(const Module& module, const std::optional<std::vector<std::string>>& preserved = std::nullopt,
              bool optimizes_numerics = true);
inline Module freeze_module(const Module& module, const std::vector<std::string>& preserved = {}) {
  return freeze(module, preserved);
}
inline void freeze_module_inplace(Module* module, const std::vector<std::string>& preserved = {}) {
  *module = freeze(*module, preserved);
}
inline Module optimize_for_inference(const Module& module, const std::vector<std::string>& other_methods = {}) {
  return freeze(module, other_methods);
}

void compile(const std::string& source) RELIGHT_UNAVAILABLE("Relight compiles no Python source: script it in Python");

namespace script {
using jit::ExtraFilesMap;
using jit::Method;
using jit::Module;
}  // namespace script

}  // namespace jit
}  // namespace on_relight
}  // namespace torch

template <>
struct c10::bridge::Conversion<torch::jit::Module> {
  static TypePtr type() { return AnyType::get(); }
  static torch::jit::Module from(const IValue& value) { return value.toModule(); }
};
