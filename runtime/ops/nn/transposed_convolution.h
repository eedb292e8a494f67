#pragma once

#include "runtime/ops/functional.h"
#include "runtime/ops/weight_cache.h"

/// A transposed convolution as ordinary ones (Shi et al., 2016), for targets to lower it to.
///
/// Output pixels whose positions are equal modulo the stride form a *phase*, and each phase meets only every
/// `stride`-th tap. One convolution computes, as channels, all phases that meet equally many taps, and these are then
/// interleaved. No filter is filled up with zeros, which would turn an infinite pixel into NaN beyond its reach.
namespace relight {

/// `relight::transposed_convolution` with these `args`, whose weight is a constant. `cache` keeps the filters.
/// Nothing if a dimension has both a stride and a dilation, or if a weight is not finite, since the input is padded.
std::optional<Tensor> convolve_phases(Args args, const WeightCache& cache);

}  // namespace relight
