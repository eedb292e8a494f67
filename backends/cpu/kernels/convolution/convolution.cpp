#include "backends/cpu/kernels/convolution/convolution.h"

#include <algorithm>
#include <ranges>

#include "backends/cpu/kernels/convolution/winograd_filters.h"
#include "backends/cpu/kernels/packing.h"
#include "runtime/ops/functional.h"

namespace relight::cpu {
namespace {

/// The direct algorithm, in tiles or in strips, has this number, and Winograd's schemes follow it.
constexpr size_t direct = 0;

const WinogradScheme& scheme_of(size_t algorithm) { return winograd_schemes()[algorithm - 1]; }

bool takes_strips(const Convolution& convolution) {
  return suits_strips(convolution.weight.sizes(), convolution, convolution.operands());
}

/// Strips fill their lanes with the filters of all groups, and a tile with those of one.
Size direct_cycles(const Convolution& convolution, const Dims& result, const Context& context) {
  const int64_t batches = takes_strips(convolution) ? 1 : convolution.groups;
  const Size filters = result[1] / batches;
  const Tile tile(convolution.weight.dtype(), filters, convolution.depth(), context);
  return tile.cycles(numel(result) / result[1], convolution.depth(), filters) * batches;
}

Dims cycles_by_algorithm(const Convolution& convolution, const Dims& result, const Context& context) {
  const Tensor& weight = convolution.weight;
  if (!suits_winograd(convolution) || size_of(convolution.operands()) < size_of(DType::Float)) return {};
  Dims cycles{direct_cycles(convolution, result, context) +
              (weight.numel() * size_of(weight.dtype()) / streamed_bytes_per_cycle)};
  for (const WinogradScheme& scheme : winograd_schemes())
    cycles.push_back(winograd_cycles(scheme, convolution, result, context));
  return cycles;
}

/// An algorithm whose weights are packed already comes first, since another would stall the call and keep both forms.
size_t choose_algorithm(const Convolution& convolution, const Dims& cycles, const Context& context) {
  if (cycles.empty()) return direct;
  const auto rank = [&](size_t algorithm) {
    const std::string format =
        algorithm == direct ? direct_format(convolution) : in_groups(scheme_of(algorithm).name, convolution);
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

void arrange_by_groups(LoopForm& form, int64_t groups) {
  form.permute(channels_last_order(std::ssize(form.sizes)));
  form.split(std::ssize(form.sizes) - 1, groups);
  Dims order = identity_order(std::ssize(form.sizes));
  std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  form.permute(order);
}

std::string in_groups(std::string_view format, const Convolution& convolution) {
  return fmt::format("{} in {} groups", format, convolution.groups);
}

std::string direct_format(const Convolution& convolution) {
  if (takes_strips(convolution)) return "filters by turn";
  return in_groups(fmt::format("filters for {}", convolution.operands()), convolution);
}

bool takes_any_layout(const Dims& weight, const Sliding& sliding) {
  return weight[1] <= few_channels && !suits_strips(weight, sliding, DType::Float);
}

std::unique_ptr<KernelCode> make_convolution_kernel(LoopForm form, const Context& context) {
  const Convolution convolution(form.contraction_as<ConvolutionNode>());
  Dims cycles = cycles_by_algorithm(convolution, form.sizes, context);
  const size_t algorithm = choose_algorithm(convolution, cycles, context);
  const auto make_direct = takes_strips(convolution) ? make_strip_kernel : make_direct_kernel;
  std::unique_ptr<KernelCode> kernel =
      algorithm == direct ? make_direct(std::move(form), convolution, context)
                          : make_winograd_kernel(std::move(form), scheme_of(algorithm), convolution, context);
  kernel->call().algorithms = {std::move(cycles), algorithm};
  return kernel;
}

}  // namespace relight::cpu
