#pragma once

#include "backends/cpu/kernels/convolution/winograd_scheme.h"
#include "backends/cpu/kernels/tile.h"

/// What the Winograd kernel derives from a `[filters, channels, 3, 3]` weight of floats.
namespace relight::cpu {

/// Whether rounding errors from any part of a window are harmless to all filters.
///
/// They are not if a filter is built to be exact or blind: if it counts, as a dilation of a mask or an edge detector
/// does; if it masks a tap, as a causal one does; or if it leaves out most channels. Nor may a weight be infinite.
bool tolerates_winograd(const Tensor& weight);

/// The filters in the scheme's domain, as `[panels of all groups, planes, channels, tile.width()]`.
Tensor transform_filters(const WinogradScheme& scheme, const Tensor& weight, int64_t groups, const Tile& tile,
                         const Context& context);

/// For each channel of the input, the sum of the squares of the weights that read it, relative to the largest such sum.
Tensor channel_influences(const Tensor& weight, int64_t groups);

}  // namespace relight::cpu
