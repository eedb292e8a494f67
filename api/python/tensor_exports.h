#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "ir/values/tensor.h"

/// The protocols by which other libraries read a `relight.Tensor`. In both, `copy` demands a copy if it is true and
/// forbids one if it is false.
namespace relight {

/// `__dlpack__`. `device` may name the CPU for a tensor on a GPU. Raises a `BufferError` for what cannot be done.
nanobind::object export_dlpack(const Tensor& tensor, nanobind::handle stream, nanobind::handle max_version,
                               nanobind::handle device, std::optional<bool> copy);

/// `__array__`. A tensor on a GPU is copied to the host, and bfloat16, which NumPy lacks, becomes float32.
nanobind::object export_array(const Tensor& tensor, nanobind::handle dtype, std::optional<bool> copy);

}  // namespace relight
