#pragma once

#include <string>

#include "ir/values/tensor.h"

namespace relight {

inline constexpr int64_t usual_line_width = 80;

/// The elements of `tensor`, and then its type and sizes, as TorchScript's `str` and libtorch's `<<` write them. That
/// holds down to the spaces, since programs compare and parse such text. A sparse tensor shows the parts that it
/// stores, and a quantized one leaves out its scale.
std::string tensor_text(const Tensor& tensor, int64_t line_width = usual_line_width);

}  // namespace relight
