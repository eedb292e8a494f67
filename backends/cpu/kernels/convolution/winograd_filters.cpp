#include "backends/cpu/kernels/convolution/winograd_filters.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/sharing/weight_sharing.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/thread_pool.h"

namespace relight::cpu {
namespace {

constexpr int64_t tap_count = 9;

/// Whether the weights are small whole multiples of one unit, so that sums of whole inputs come out exactly.
bool counts(std::span<const float> filter, float largest) {
  constexpr int most_bits = 4;
  const float inverse_unit = std::ldexp(1.F, most_bits - std::ilogb(largest));
  const auto is_whole = [&](float weight) { return weight * inverse_unit == std::trunc(weight * inverse_unit); };
  const auto is_alike = [&](float weight) { return weight == 0 || std::abs(weight) == largest; };
  return std::ranges::all_of(filter, is_whole) || std::ranges::all_of(filter, is_alike);
}

/// `filter` holds the taps of one channel after those of another.
bool tolerates_rounding(std::span<const float> filter) {
  std::array<float, tap_count> largest_by_tap{};
  int64_t unread_channels = 0;
  for (size_t first = 0; first < filter.size(); first += tap_count) {
    const std::span<const float> taps = filter.subspan(first, tap_count);
    for (int64_t tap = 0; tap < tap_count; ++tap) {
      if (!std::isfinite(taps[tap])) return false;
      largest_by_tap[tap] = std::max(largest_by_tap[tap], std::abs(taps[tap]));
    }
    unread_channels += std::ranges::all_of(taps, [](float weight) { return weight == 0; }) ? 1 : 0;
  }
  const auto [least, largest] = std::ranges::minmax(largest_by_tap);
  if (largest == 0) return true;  // A filter that was pruned gives zeros either way.
  return least > 0 && 2 * unread_channels * tap_count <= std::ssize(filter) && !counts(filter, largest);
}

}  // namespace

bool tolerates_winograd(const Tensor& weight) {
  const Tensor filters = contiguous(weight);
  const int64_t length = filters.size(1) * tap_count;
  for (int64_t filter = 0; filter < filters.size(0); ++filter) {
    if (!tolerates_rounding({filters.data<float>() + (filter * length), static_cast<size_t>(length)})) return false;
  }
  return true;
}

Tensor transform_filters(const WinogradScheme& scheme, const Tensor& weight, int64_t groups, const Tile& tile,
                         const Context& context) {
  const int64_t planes = scheme.planes();
  const int points = scheme.points();
  const Tensor taps = pack_panels(filters_as_matrices(weight, groups), tile, context);
  const int64_t length = taps.stride(2);
  const Tensor result =
      WeightSharing::allocate(DType::Float, Dims{groups * taps.size(1), planes, taps.size(3), tile.width()});
  Workers(context.threads()).run(result.size(0) * planes, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t i = begin; i < end; ++i) {
      float* plane = result.data<float>() + (i * length);
      std::fill_n(plane, length, 0.F);
      for (int64_t tap = 0; tap < tap_count; ++tap) {
        const float factor =
            scheme.filter_matrix[i % planes / points][tap / 3] * scheme.filter_matrix[i % points][tap % 3];
        const float* weights = taps.data<float>() + (((i / planes * tap_count) + tap) * length);
        for (int64_t j = 0; factor != 0 && j < length; ++j) plane[j] += factor * weights[j];
      }
    }
  });
  return result;
}

Tensor channel_influences(const Tensor& weight, int64_t groups) {
  const Tensor filters = contiguous(weight);
  const int64_t channels = filters.size(1);
  std::vector<double> sums(groups * channels);
  const float* next = filters.data<float>();
  for (int64_t filter = 0; filter < filters.size(0); ++filter) {
    const int64_t group = filter / (filters.size(0) / groups);
    for (double& sum : std::span(sums).subspan(group * channels, channels)) {
      sum += std::transform_reduce(next, next + tap_count, 0.0, std::plus(), [](double tap) { return tap * tap; });
      next += tap_count;
    }
  }
  const double largest = std::max(std::ranges::max(sums), std::numeric_limits<double>::min());
  const Tensor result = WeightSharing::allocate(DType::Float, Dims{groups * channels});
  std::ranges::transform(sums, result.data<float>(), [&](double sum) { return static_cast<float>(sum / largest); });
  return result;
}

}  // namespace relight::cpu
