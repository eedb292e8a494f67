#include "backends/cpu/kernels/convolution/convolution.h"

#include <algorithm>
#include <ranges>

#include "backends/cpu/kernels/convolution/winograd_filters.h"
#include "backends/cpu/kernels/packing.h"
#include "runtime/ops/functional.h"

namespace relight::cpu {
namespace {

/// The direct algorithm has this number, and Winograd's schemes follow it.
constexpr size_t direct = 0;

const WinogradScheme& scheme_of(size_t algorithm) { return winograd_schemes()[algorithm - 1]; }

Dims cycles_by_algorithm(const Convolution& convolution, const Dims& result, const Context& context) {
  const Tensor& weight = convolution.weight;
  if (!suits_winograd(convolution) || size_of(convolution.operands()) < size_of(DType::Float)) return {};
  Dims cycles{Tile(weight.dtype(), result[1], convolution.depth(), context)
                  .cycles(numel(result) / result[1], convolution.depth(), result[1]) +
              (weight.numel() * size_of(weight.dtype()) / streamed_bytes_per_cycle)};
  for (const WinogradScheme& scheme : winograd_schemes())
    cycles.push_back(winograd_cycles(scheme, convolution, result, context));
  return cycles;
}

/// An algorithm whose weights are packed already comes first, since another would stall the call and keep both forms.
size_t choose_algorithm(const Convolution& convolution, const Dims& cycles, const Context& context) {
  if (cycles.empty()) return direct;
  const auto rank = [&](size_t algorithm) {
    const std::string format = algorithm == direct ? direct_format(convolution) : scheme_of(algorithm).name;
    return std::pair(!context.workspace.has_converted(convolution.weight, format), cycles[algorithm].hint());
  };
  const size_t wanted = context.algorithm.value_or(std::ranges::min(std::views::iota(direct, cycles.size()), {}, rank));
  const auto tolerance = [](const Tensor& weight) { return Tensor::scalar(tolerates_winograd(weight), DType::Bool); };
  if (wanted == direct) return direct;
  return *context.workspace.converted(convolution.weight, "tolerance", tolerance).data<bool>() ? wanted : direct;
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
  Dims cycles = cycles_by_algorithm(convolution, form.sizes, context);
  const size_t algorithm = choose_algorithm(convolution, cycles, context);
  std::unique_ptr<KernelCode> kernel =
      algorithm == direct ? make_direct_kernel(std::move(form), convolution, context)
                          : make_winograd_kernel(std::move(form), scheme_of(algorithm), convolution, context);
  kernel->call().algorithms = {std::move(cycles), algorithm};
  return kernel;
}

}  // namespace relight::cpu
