#pragma once

#include <iosfwd>

#include "ivalue.h"

namespace relight {
class Container;
}  // namespace relight

namespace c10 {
inline namespace on_relight {

/// Owns some bytes.
using DataPtr = std::shared_ptr<void>;

}  // namespace on_relight
}  // namespace c10

namespace caffe2 {
inline namespace on_relight {
namespace serialize {

/// Reads the members of an archive, such as `extra/NAME`, without loading its model.
class PyTorchStreamReader {
 public:
  explicit PyTorchStreamReader(const std::string& path);
  explicit PyTorchStreamReader(std::istream* in);

  bool hasRecord(const std::string& name) const;
  /// The bytes of the member, and their number.
  std::tuple<c10::DataPtr, size_t> getRecord(const std::string& name) const;
  std::vector<std::string> getAllRecords() const;

 private:
  std::shared_ptr<const std::string> bytes_;  ///< It is null for a file.
  std::shared_ptr<const relight::Container> container_;
};

}  // namespace serialize
}  // namespace on_relight
}  // namespace caffe2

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
