#include "backends/cpu/kernels/convolution.h"

#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/winograd_filters.h"
#include "runtime/ops/functional.h"

namespace relight::cpu {
namespace {

/// Returns null for the direct algorithm. The first shape decides: changing later would stall a call while the weights
/// are packed again, and keep both forms.
const WinogradScheme* choose_scheme(const Convolution& convolution, const Dims& result, const Context& context) {
  const Tensor& weight = convolution.weight;
  if (!suits_winograd(convolution) || size_of(convolution.operands()) < size_of(DType::Float) ||
      context.workspace.has_converted(weight, direct_format(convolution)))
    return nullptr;
  const WinogradScheme* best = nullptr;
  int64_t least_cycles = Tile(weight.dtype(), result[1], convolution.depth(), context)
                             .cycles(numel(result) / result[1], convolution.depth(), result[1]) +
                         (weight.numel() * size_of(weight.dtype()) / streamed_bytes_per_cycle);
  for (const WinogradScheme& scheme : winograd_schemes()) {
    if (context.workspace.has_converted(weight, scheme.name)) return &scheme;
    const int64_t cycles = winograd_cycles(scheme, convolution, result, context);
    if (cycles < least_cycles) best = &scheme;
    least_cycles = std::min(least_cycles, cycles);
  }
  return best && tolerates_winograd(weight.peeked()) ? best : nullptr;
}

}  // namespace

std::vector<Dims> Convolution::taps() const {
  std::vector<Dims> all{{}};
  for (int64_t dim = 0; dim < rank(); ++dim) {
    for (const Dims& outer : std::exchange(all, {})) {
      for (int64_t index = 0; index < weight.size(dim + 2); ++index)
        all.emplace_back(outer).push_back(index * dilation[dim]);
    }
  }
  return all;
}

Tensor Convolution::packed_filters(const std::string& format, const Tile& tile, const Context& context) const {
  return packed_weight(
      weight, format, [&](const Tensor& source) { return filters_as_matrices(source, groups); }, tile, context);
}

Tensor filters_as_matrices(const Tensor& weight, int64_t groups) {
  return permute(reshape(weight, {groups, weight.size(0) / groups, weight.size(1), -1}), {0, 3, 2, 1});
}

bool takes_any_layout(const Dims& weight, const Sliding& sliding) {
  return weight[1] <= few_channels && !suits_depthwise(weight, sliding);
}

std::unique_ptr<KernelCode> make_convolution_kernel(LoopForm form, const Context& context) {
  const Convolution convolution(form.contraction_as<ConvolutionNode>());
  if (suits_depthwise(convolution.weight.sizes(), convolution))
    return make_depthwise_kernel(std::move(form), convolution, context);
  if (const WinogradScheme* scheme = choose_scheme(convolution, Geometry{form.sizes}.hint().sizes, context))
    return make_winograd_kernel(std::move(form), *scheme, convolution, context);
  return make_direct_kernel(std::move(form), convolution, context);
}

}  // namespace relight::cpu
