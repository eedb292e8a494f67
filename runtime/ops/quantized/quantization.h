#pragma once

#include "ir/values/packed_layer.h"
#include "ir/values/quantizer.h"
#include "runtime/ops/functional.h"

/// What quantized operators are made of. All of it comes down to operators on plain tensors, so that capture, fusion
/// and the backends know nothing of quantizers. Arithmetic is in float and ties go to even, as in PyTorch.
namespace relight {

/// `round(steps) + zero_point`, clamped to the range of `type`, as plain integers. With `relu`, never below zero.
Tensor saturate(const Tensor& steps, QuantizedType type, int64_t zero_point, bool relu = false);
/// The same as a quantized tensor, for a `quantizer` that is per tensor. `steps` counts in units of its scale.
Tensor requantize(const Tensor& steps, const Quantizer& quantizer, bool relu = false);
/// Rounds steps to which the zero point has been added already. If that is odd, a tie goes the other way.
Tensor round_shifted(const Tensor& shifted, const Quantizer& quantizer);

/// Rounds as PyTorch's vector kernels do, before the zero point is added, unless `quantizer` is per channel.
Tensor quantize(const Tensor& real, const Quantizer& quantizer, bool relu = false);
/// Rounds as `quantize_per_tensor` does, after the zero point is added.
Tensor quantize_with_fbgemm(const Tensor& real, const Quantizer& quantizer);
/// A tensor that is not quantized is returned as it is.
Tensor dequantize(const Tensor& tensor);
/// The mean of the real numbers over `dims`, which are sorted. Where it can be a tie between two steps, the rounding
/// errors of the sum decide, so that is taken in PyTorch's order.
Tensor dequantized_mean(const Tensor& self, const Dims& dims);
/// The integers less their zero points, as floats.
Tensor centered(const Tensor& quantized);

/// Whether PyTorch takes this image for one that its vector kernels can run through, along the channels.
inline bool has_channels_innermost(const Tensor& image) {
  return image.dim() == 4 && image.geometry().is_dense_in(channels_last_order(4));
}

/// The quantizer of `quantized`, which must be per tensor.
const Quantizer& single_quantizer(const Tensor& quantized);
/// Makes the quantizer of a result that has the type of `input`.
inline Quantizer result_quantizer(const Tensor& input, double scale, int64_t zero_point) {
  return {quantizer_of(input).type, scale, zero_point};
}

/// The scale and the zero point with which the integers from 0 to `highest` cover the elements of `real`, and zero.
/// Each is a tensor of no dimensions; the scale is a double.
std::pair<Tensor, Tensor> fit_range(const Tensor& real, int64_t highest);

/// A linear layer on floats. If its weight is quantized, the input is too: to 7 bits if `reduces_range`, else to 8.
Tensor dynamic_linear(const Tensor& input, const PackedLayer& layer, bool reduces_range);

/// `tensor`, which may be undefined or quantized, with elements that a packed layer can keep. See `contents`.
inline Tensor fixed(const Tensor& tensor) {
  return tensor.defined() ? contents(integers_of(tensor)).with_quantizer(tensor.quantizer()) : tensor;
}

/// A name for schemas.
inline const std::string& name_of(PackedClass packed) { return type_of(packed)->name(); }

}  // namespace relight
