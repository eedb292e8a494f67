#pragma once

#include "runtime/ops/call_reader.h"
#include "runtime/ops/weight_cache.h"

namespace relight {

/// `relight::transposed_convolution`, which has no bias. Each list has an entry for each spatial dimension.
struct TransposedConvolutionCall {
  static std::optional<TransposedConvolutionCall> of(CallReader<Tensor> call) {
    if (call.primitive() != Primitive::TransposedConvolution) return std::nullopt;
    const auto dims = [&] { return call.constant().to_dims(); };
    return TransposedConvolutionCall{call.operand(), call.operand(),          dims(), dims(), dims(),
                                     dims(),         call.constant().to_int()};
  }

  Tensor input;
  Tensor weight;
  Dims stride;
  Dims padding;
  Dims output_padding;
  Dims dilation;
  int64_t groups;
};

/// Makes the call.
Tensor convolve_transposed(const TransposedConvolutionCall& convolution);

/// Computes a transposed convolution with a constant weight as ordinary ones (Shi et al., 2016).
///
/// Output pixels whose positions are equal modulo the stride form a *phase*, and each phase meets only every
/// `stride`-th tap. One convolution computes, as channels, all phases that meet equally many taps, and these are then
/// interleaved. No filter is filled up with zeros, which would turn an infinite pixel into NaN beyond its reach.
///
/// `cache` keeps the filters. Returns nothing if a dimension has both a stride and a dilation, or if a weight is not
/// finite, since the input is padded.
std::optional<Tensor> convolve_phases(const TransposedConvolutionCall& convolution, const WeightCache& cache);

}  // namespace relight
