#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <span>

#include "ir/values/tensor.h"

/// NumPy arrays through NumPy's own C interface, which costs a call a tenth of what DLPack does.
namespace relight {

/// Whether `object` is a number such as `np.float32(1)`. Newer releases of NumPy give those `__dlpack__` too.
bool is_numpy_scalar(nanobind::handle object);

/// A tensor over the elements of `object`, if that is a plain NumPy array that is writable, aligned, in the machine's
/// byte order, and runs forward.
std::optional<Tensor> view_of_array(nanobind::handle object);

/// Elements in the host's memory, which unlike a tensor's may run backward or be read-only.
struct Elements {
  void* first;
  DType dtype;
  std::span<const int64_t> sizes;
  std::span<const int64_t> strides;
  bool is_writable = true;
};

/// An array over `elements`, whose type NumPy has. It keeps `memory` alive.
nanobind::object array_over(const Elements& elements, std::shared_ptr<void> memory);

/// An array over the elements of `tensor`, whose type NumPy has.
nanobind::object array_over(const Tensor& tensor);

}  // namespace relight
