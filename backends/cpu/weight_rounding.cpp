#include "backends/cpu/weight_rounding.h"

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <cstring>

#include "backends/codegen/lowerings.h"
#include "backends/cpu/kernels/narrow/rounded_tile.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/thread_pool.h"

namespace relight::cpu {
namespace {

using Group = Eigen::Array<float, rounding_group, 1>;

constexpr int highest_nibble = 15;

/// The steps that one group of a column has to choose from.
class Range {
 public:
  /// It has the nearest scale that `layout` can store.
  Range(float scale, int zero, const RoundedGroup& layout) : zero_(zero), layout_(layout) {
    const uint32_t unit = scale_unit();
    scale_ = std::bit_cast<float>((std::bit_cast<uint32_t>(std::abs(scale)) + (unit / 2)) & -unit);
  }

  /// The same with the scale that lies `count` places higher among those that can be stored.
  Range moved(int count) const {
    return {std::bit_cast<float>(std::bit_cast<uint32_t>(scale_) + (count * scale_unit())), zero_, layout_};
  }

  uint16_t bits() const {
    return (std::bit_cast<uint32_t>(scale_) >> RoundedGroup::scale_shift) | (zero_ & layout_.zero_mask());
  }
  Eigen::Array<int, rounding_group, 1> steps(const Group& weights) const {
    return multiples(weights).cast<int>() + zero_;
  }
  /// The sum of the squared errors, in units of `size`.
  float error(const Group& weights, float size) const {
    return (((multiples(weights) * scale_) - weights) * (1 / size)).square().sum();
  }

 private:
  uint32_t scale_unit() const { return (layout_.zero_mask() + 1U) << RoundedGroup::scale_shift; }

  /// The multiples of the scale that come nearest to `weights`.
  Group multiples(const Group& weights) const {
    if (!std::isnormal(scale_)) return Group::Zero();
    const int highest = (1 << layout_.bits) - 1;
    return (weights * (1 / scale_)).max(static_cast<float>(-zero_)).min(static_cast<float>(highest - zero_)).rint();
  }

  float scale_;
  int zero_;
  RoundedGroup layout_;
};

/// Sixteen steps are so few that it pays to let the extremes overshoot, if the rest then fit better. One step stands
/// for zero, since the largest inputs tend to meet the smallest weights.
Range choose_nibble_range(const Group& weights, const RoundedGroup& layout) {
  constexpr int finer_scales = 3;
  const float low = std::min(weights.minCoeff(), 0.F) / highest_nibble;
  const float high = std::max(weights.maxCoeff(), 0.F) / highest_nibble;
  const float scale = high - low;
  if (!std::isnormal(scale)) return {0, 0, layout};
  const Range widest(scale, static_cast<int>(std::rint(-low / scale * highest_nibble)), layout);
  Range best = widest;
  float least_error = widest.error(weights, scale);
  for (int count = 1; count <= finer_scales; ++count) {
    const Range finer = widest.moved(-count);
    const float error = finer.error(weights, scale);
    if (error < least_error) std::tie(best, least_error) = std::pair(finer, error);
  }
  return best;
}

Range choose_range(const Group& weights, const RoundedGroup& layout) {
  if (!weights.allFinite()) return {NAN, 0, layout};
  if (layout.has_nibbles()) return choose_nibble_range(weights, layout);
  return {weights.abs().maxCoeff() / INT8_MAX, RoundedGroup::byte_zero, layout};
}

/// Rounds `weights`, and writes them as the column `slot` of `group`.
void write_column(uint8_t* group, int64_t slot, const Group& weights, const RoundedGroup& layout) {
  constexpr int word_bytes = RoundedGroup::word_bytes;
  constexpr int half = rounding_group / 2;
  const Range range = choose_range(weights, layout);
  auto steps = range.steps(weights);
  if (layout.has_nibbles()) steps.head<half>() += steps.tail<half>() * (highest_nibble + 1);
  const Eigen::Array<uint8_t, rounding_group, 1> bytes = steps.cast<uint8_t>();
  for (int64_t line = 0; line < layout.lines(); ++line)
    std::memcpy(group + (((line * layout.width) + slot) * word_bytes), &bytes[line * word_bytes], word_bytes);
  const uint16_t bits = range.bits();
  std::memcpy(group + layout.step_bytes() + (slot * RoundedGroup::range_bytes), &bits, sizeof bits);
}

/// A matrix of weights, as floats.
class Weights {
 public:
  explicit Weights(const Tensor& matrix)
      : depth(matrix.size(0)),
        columns(matrix.size(1)),
        floats_(cast(matrix, DType::Float)),
        first_(floats_.data<float>()),
        row_stride_(floats_.stride(0)),
        column_stride_(floats_.stride(1)) {}

  /// Group number `group` of a column. Beyond the matrix, the weights are zeros.
  Group group_at(int64_t group, int64_t column) const {
    if (column >= columns) return Group::Zero();
    const float* const start = first_ + (group * rounding_group * row_stride_) + (column * column_stride_);
    const int64_t count = std::min<int64_t>(rounding_group, depth - (group * rounding_group));
    if (row_stride_ == 1 && count == rounding_group) return Eigen::Map<const Group>(start);
    Group weights = Group::Zero();
    for (int64_t i = 0; i < count; ++i) weights[i] = start[i * row_stride_];
    return weights;
  }

  int64_t depth;
  int64_t columns;

 private:
  Tensor floats_;
  const float* first_;
  int64_t row_stride_;
  int64_t column_stride_;
};

/// A factor for each row of `matrix`, and up to the end of the last group: the square root of the row's usual size.
/// Moving it from the weights to the input keeps a row of large weights from coarsening the others of its group.
Tensor choose_row_factors(const Tensor& matrix) {
  const Weights weights(matrix);
  const int64_t groups = ceil_div(weights.depth, rounding_group);
  Eigen::ArrayXd squares = Eigen::ArrayXd::Zero(groups * rounding_group);
  for (int64_t column = 0; column < weights.columns; ++column) {
    for (int64_t group = 0; group < groups; ++group)
      squares.segment<rounding_group>(group * rounding_group) +=
          weights.group_at(group, column).cast<double>().square();
  }
  Tensor factors = Tensor::empty(DType::Float, Dims{squares.size()});
  for (int64_t row = 0; row < squares.size(); ++row) {
    const auto factor = static_cast<float>(std::pow(squares[row] / static_cast<double>(weights.columns), 0.25));
    factors.data<float>()[row] = std::isnormal(factor) ? factor : 1;
  }
  return factors;
}

/// The `panels` of a rounded product. If there are `row_factors`, the weights are divided by them. It runs on all
/// threads.
Tensor round_to_panels(const Tensor& matrix, const Tensor& row_factors, const RoundedGroup& layout, int threads) {
  const Weights weights(matrix);
  const int64_t count = ceil_div(weights.columns, layout.width);
  const int64_t groups = ceil_div(weights.depth, rounding_group);
  Tensor panels = Tensor::empty(DType::Byte, Dims{count, groups, layout.bytes()});
  auto* const bytes = panels.data<uint8_t>();
  const float* const factors = row_factors.defined() ? row_factors.data<float>() : nullptr;
  const auto write_panel = [&](int64_t panel) {
    for (int64_t slot = 0; slot < layout.width; ++slot) {
      for (int64_t group = 0; group < groups; ++group) {
        Group elements = weights.group_at(group, (panel * layout.width) + slot);
        if (factors) elements /= Eigen::Map<const Group>(factors + (group * rounding_group));
        write_column(bytes + (((panel * groups) + group) * layout.bytes()), slot, elements, layout);
      }
    }
  };
  Workers(threads).run(count, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t panel = begin; panel < end; ++panel) write_panel(panel);
  });
  return panels;
}

}  // namespace

RoundedMatmulCall with_rounded_weights(const Tensor& left, const Tensor& weight, WeightType type,
                                       const Context& context) {
  const WeightCache cache = cache_in(context.workspace);
  const RoundedGroup layout{type == WeightType::Int4 ? 4 : 8, RoundedTile::width_for(context)};
  const Tensor factors = layout.has_nibbles() ? cache(weight, "row factors", choose_row_factors) : Tensor();
  const Tensor panels =
      cache(weight, fmt::format("int{} panels of {}", layout.bits, layout.width),
            [&](const Tensor& source) { return round_to_panels(source, factors, layout, context.threads()); });
  return {left, panels, factors.defined() ? narrow(factors, 0, 0, weight.size(0)) : factors, layout, weight.size(1)};
}

}  // namespace relight::cpu
