#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Lets a linear layer or a convolution multiply 8-bit integers, where its input and its weight are both dequantized
/// just before it. That is how `convert_pt2e` leaves a model.
///
///     %x = quantized_decomposed::dequantize_per_tensor(%q, ...)
///     %w = quantized_decomposed::dequantize_per_channel(%k, ...)   becomes   %y = relight::integer_linear(%q, ..., %k,
///     ...) %y = aten::linear(%x, %w, %b)
///
/// The weight must be a constant Char with zero points of 0. A linear layer's input may have a scale for each token,
/// or one from data; a convolution's needs a constant one. The result is not TorchScript. Run after freeze_attributes,
/// and before fold_constants. Returns whether the graph changed.
bool fuse_dequantization(Graph& graph);

}  // namespace relight
