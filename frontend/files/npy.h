#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "frontend/files/input.h"
#include "ir/values/tensor.h"

namespace relight {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// Reads NumPy's `.npy` format: any version, byte order and memory order. Throws an `ErrorKind::File` error.
Tensor read_npy(std::string_view bytes);
/// The arrays of an `.npz` file, in its order.
NamedTensors read_npz(const Input& input);

/// NumPy has no bfloat16, so that is written as float32, which holds it exactly.
std::string to_npy(const Tensor& tensor);
void write_npz(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace relight
