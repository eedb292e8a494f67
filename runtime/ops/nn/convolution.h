#pragma once

#include "runtime/ops/call_reader.h"

namespace relight {

/// How a convolution's filters move over its input. Each list has an entry for each spatial dimension.
struct Sliding {
  int64_t rank() const { return std::ssize(stride); }
  bool is_padded() const { return pad_before != Dims(rank(), 0) || pad_after != pad_before; }
  /// The same settings for an input that `padded` has made.
  Sliding without_padding() const { return {stride, Dims(rank(), 0), Dims(rank(), 0), dilation, groups}; }
  /// A copy of `input` with the padding around it.
  Tensor padded(const Tensor& input) const;

  Dims stride;
  Dims pad_before;
  Dims pad_after;
  Dims dilation;
  int64_t groups = 1;
  int64_t fill = 0;  ///< The value of the padding. Only a widening convolution can have another than zero.
};

/// A convolution without a bias: `relight::convolution`, or `relight::widening_convolution`, whose sums are wider than
/// its operands.
template <class Operand>
struct ConvolutionView {
  static std::optional<ConvolutionView> of(CallReader<Operand> call) {
    const bool is_widening = call.primitive() == Primitive::WideningConvolution;
    if (!is_widening && call.primitive() != Primitive::Convolution) return std::nullopt;
    const auto dims = [&] { return call.constant().to_dims(); };
    return ConvolutionView{
        is_widening,
        call.operand(),
        call.operand(),
        {dims(), dims(), dims(), dims(), call.constant().to_int(), is_widening ? call.constant().to_int() : 0}};
  }

  bool is_widening;
  Operand input;
  Operand weight;
  Sliding sliding;
};

using ConvolutionCall = ConvolutionView<Tensor>;
using ConvolutionNode = ConvolutionView<Value*>;

/// Calls `relight::convolution`.
Tensor convolve(const Tensor& input, const Tensor& weight, const Sliding& sliding);
/// What `convolve` gives, without data. Throws if the arguments do not fit.
Tensor convolution_shape(const Tensor& input, const Tensor& weight, const Sliding& sliding);
/// The elements that each result is computed from, as `[batch, channels, pixels..., taps...]`.
Tensor convolution_windows(const Tensor& input, const Tensor& weight, const Sliding& sliding);
/// A plain convolution as a matrix product of the filters with a copy of the windows. In that copy, either the channels
/// or the taps come last.
Tensor convolve_as_product(const ConvolutionCall& convolution, bool has_channels_last);
/// The same as a sum of pointwise products, which copies no windows.
Tensor convolve_as_sum(const ConvolutionCall& convolution);

}  // namespace relight
