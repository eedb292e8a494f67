#pragma once

#include "module.h"

namespace torch {
inline namespace on_relight {

/// The bytes of a file that Python's `torch.load` reads.
std::vector<char> pickle_save(const IValue& value);
/// The value in a file that Python's `torch.save` wrote. It may hold tensors, numbers, strings and containers.
IValue pickle_load(const std::vector<char>& bytes);

namespace jit {
using torch::pickle_load;
using torch::pickle_save;
}  // namespace jit

namespace serialize {

/// Collects values under keys, as the attributes of a module. It keeps a copy of each.
class OutputArchive {
 public:
  void write(const std::string& key, const IValue& value) { module_.register_attribute(key, value.type(), value); }
  void write(const std::string& key, const Tensor& tensor, bool is_buffer = false) {
    module_.register_parameter(key, tensor, is_buffer);
  }
  void write(const std::string& key, const OutputArchive& nested) { module_.register_module(key, nested.module_); }

  void save_to(const std::string& path) const { module_.save(path); }
  void save_to(std::ostream& out) const { module_.save(out); }

 private:
  jit::Module module_{"Module"};
};

/// Reads the attributes of a module that `OutputArchive` or Python has saved.
class InputArchive {
 public:
  void load_from(const std::string& path, std::optional<Device> device = std::nullopt) {
    module_ = jit::load(path, device);
  }
  void load_from(std::istream& in, std::optional<Device> device = std::nullopt) { module_ = jit::load(in, device); }
  void load_from(const char* bytes, size_t count, std::optional<Device> device = std::nullopt) {
    std::istringstream in(std::string(bytes, count));
    load_from(in, device);
  }

  std::vector<std::string> keys() const {
    const jit::named_attribute_list attributes = module_.named_attributes(false);
    std::vector<std::string> names;
    for (size_t i = 0; i < attributes.size(); ++i) names.push_back(attributes.name(i));
    return names;
  }

  // Each returns false if the key holds nothing of that kind.
  bool try_read(const std::string& key, IValue& value) const {
    if (module_.hasattr(key)) value = module_.attr(key).deepcopy();
    return module_.hasattr(key);
  }
  /// A tensor that is defined stays the same tensor, with the new contents.
  bool try_read(const std::string& key, Tensor& tensor, bool /*is_buffer*/ = false) const {
    const IValue value = module_.attr(key, {});
    if (!value.isTensor()) return false;
    const Tensor contents = value.toTensor().detach().clone();
    tensor.defined() ? tensor.set_data(contents) : void(tensor = contents);
    return true;
  }
  bool try_read(const std::string& key, InputArchive& nested) const {
    const IValue value = module_.attr(key, {});
    if (value.isModule()) nested.module_ = value.toModule();
    return value.isModule();
  }
  template <class Target, class... Flags>
  void read(const std::string& key, Target& target, Flags... flags) const {
    TORCH_CHECK(try_read(key, target, flags...), "the archive has no such value under the key '", key, "'");
  }

 private:
  jit::Module module_;
};

}  // namespace serialize

// As in libtorch, these keep tensors in the archive of a module, as its parameters `0`, `1` and so on.
void save(const std::vector<Tensor>& tensors, const std::string& path);
void save(const std::vector<Tensor>& tensors, std::ostream& out);
void load(std::vector<Tensor>& tensors, const std::string& path, std::optional<Device> device = std::nullopt);
void load(std::vector<Tensor>& tensors, std::istream& in, std::optional<Device> device = std::nullopt);

template <class Target>
void save(const Tensor& tensor, Target&& target) {
  save(std::vector<Tensor>{tensor}, std::forward<Target>(target));
}
template <class Source>
void load(Tensor& tensor, Source&& source, std::optional<Device> device = std::nullopt) {
  std::vector<Tensor> tensors;
  load(tensors, std::forward<Source>(source), device);
  TORCH_CHECK(!tensors.empty(), "the archive holds no tensor named '0'");
  tensor = tensors[0];
}

}  // namespace on_relight
}  // namespace torch
