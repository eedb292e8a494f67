#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <map>
#include <memory_resource>
#include <optional>
#include <utility>
#include <vector>

#include "backends/gpu_stream.h"
#include "ir/values/ivalue.h"

namespace relight {

namespace nb = nanobind;

/// Converts the arguments of one call from Python, and then its result back. It needs the GIL.
class Converter {
 public:
  /// Tensors are viewed without a copy where their layout allows.
  IValue from_python(nb::handle object);
  /// Tensors become PyTorch's if an argument was one, and else NumPy arrays where NumPy has the type.
  nb::object to_python(const IValue& value) const;
  /// Passes on the model's writes to arguments that had to be copied.
  void write_back() const;
  /// PyTorch's current stream, if there are arguments on a GPU and they are all PyTorch's.
  std::optional<GpuStream> stream() const { return has_other_gpu_tensor_ ? std::nullopt : torch_stream_; }

 private:
  Tensor import_tensor(nb::handle object);
  /// A tensor over the memory of `object`, if that is writable, aligned, and runs forward.
  std::optional<Tensor> try_view(nb::handle object, bool is_from_torch = false);
  /// A tensor over a copy of elements that cannot be viewed.
  std::optional<Tensor> import_copy(nb::handle object);
  /// The tensor that `object` stands for in this call: `tensor`, unless it was met before.
  Tensor remember(nb::handle object, const Tensor& tensor);
  nb::object export_tensor(const Tensor& tensor) const;

  /// The sparse, nested or Mkldnn tensor that `object` stands for, given its `relight.Parts`.
  Tensor import_wrapper(nb::handle object, nb::handle parts);
  nb::object export_wrapper(const Tensor& wrapper) const;
  nb::object export_nested(const Tensor& nested) const;
  /// Passes on that the model has given such arguments other parts.
  void write_back_wrappers() const;

  bool has_seen_torch_ = false;
  bool has_other_gpu_tensor_ = false;
  std::optional<GpuStream> torch_stream_;
  int depth_ = 0;
  std::array<std::byte, 512> first_entries_;  ///< With this room, a usual call allocates nothing for `imported_`.
  std::pmr::monotonic_buffer_resource pool_{first_entries_.data(), first_entries_.size()};
  /// An object that is passed twice is one tensor. Each is held, so that no other can take its address.
  std::pmr::map<PyObject*, std::pair<nb::object, Tensor>> imported_{&pool_};
  std::vector<std::pair<nb::object, nb::object>> copies_;  ///< An argument, and the array that stood for it.
  /// An argument that became a wrapper, and the storage with the parts that it had then.
  std::vector<std::pair<nb::object, std::shared_ptr<Storage>>> wrappers_;
};

/// Throws unless the elements of `tensor` lie in the host's memory as they are.
void check_readable(const Tensor& tensor);

/// An object with `__dlpack__` over the elements of `tensor`. On a GPU, they are ready for the consumer's `stream`.
nb::object as_dlpack(const Tensor& tensor, nb::handle stream = nb::none());
/// What its `__dlpack_device__` gives.
nb::object dlpack_device(const Tensor& tensor);

/// A Python string. Bytes that are not UTF-8 become surrogates, as in file names.
nb::str to_python_string(std::string_view text);

}  // namespace relight
