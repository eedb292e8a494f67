#include "backends/cpu/weight_rounding.h"

#include <Eigen/Core>
#include <cmath>

#include "backends/codegen/lowerings.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/thread_pool.h"

namespace relight::cpu {
namespace {

constexpr int group_size = 32;
using Group = Eigen::Array<float, group_size, 1>;

/// A weight is `step * scale + offset`, for a whole `step`. Both are kept as bfloat16, which has the range of floats.
struct Range {
  static Range stored(float scale, float offset) {
    return {from_bfloat16_bits(bfloat16_bits(scale)), from_bfloat16_bits(bfloat16_bits(offset))};
  }

  /// The steps that come nearest to `weights`.
  Group steps(const Group& weights, WeightType type) const {
    if (!std::isnormal(scale)) return Group::Zero();
    const float lowest = type == WeightType::Int4 ? -nibble_zero : -INT8_MAX;
    const float highest = type == WeightType::Int4 ? nibble_zero - 1 : INT8_MAX;
    return ((weights - offset) * (1 / scale)).max(lowest).min(highest).rint();
  }

  float scale;
  float offset;
};

/// The line through `weights` over `steps` that has the least squared error.
std::optional<Range> fit_line(const Group& steps, const Group& weights) {
  const float mean_step = steps.mean();
  const float mean_weight = weights.mean();
  const float scale = ((steps - mean_step) * (weights - mean_weight)).sum() / (steps - mean_step).square().sum();
  return std::isnormal(scale) ? std::optional(Range::stored(scale, mean_weight - (mean_step * scale))) : std::nullopt;
}

Range choose_range(const Group& weights, WeightType type) {
  if (!weights.allFinite()) return {NAN, NAN};
  if (type == WeightType::Int8) return Range::stored(weights.abs().maxCoeff() / INT8_MAX, 0);

  // Sixteen steps are so few that it pays to let the extremes overshoot a little, and to fit the line to the rest.
  constexpr int refinements = 2;
  constexpr float step_count = 2 * nibble_zero;
  const float low = weights.minCoeff();
  const float high = weights.maxCoeff();
  const float scale = (high / (step_count - 0.5F)) - (low / (step_count - 0.5F));
  Range range = Range::stored(scale, (low / 2) + (high / 2) + (scale / 2));
  for (int i = 0; i < refinements; ++i) range = fit_line(range.steps(weights, type), weights).value_or(range);
  return range;
}

/// Calls `visit` with the number, the column and the weights of each group of `matrix`, on all threads. A short group
/// repeats its last weight.
template <class Visit>
void for_each_group(const Tensor& matrix, int threads, const Visit& visit) {
  constexpr int64_t columns_per_task = 32;
  const Tensor floats = cast(matrix, DType::Float);
  const float* const first = floats.data<float>();
  const int64_t depth = floats.size(0);
  const int64_t row_stride = floats.stride(0);
  const int64_t column_stride = floats.stride(1);
  Workers(threads).run(floats.size(1), columns_per_task, [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t column = begin; column < end; ++column) {
      for (int64_t start = 0; start < depth; start += group_size) {
        Group weights;
        for (int i = 0; i < group_size; ++i)
          weights[i] = first[(std::min(start + i, depth - 1) * row_stride) + (column * column_stride)];
        visit(start / group_size, column, weights);
      }
    }
  });
}

Tensor choose_ranges(const Tensor& matrix, WeightType type, int threads) {
  const int64_t rows = type == WeightType::Int4 ? 2 : 1;
  const int64_t groups = ceil_div(matrix.size(0), group_size);
  const Tensor by_column = Tensor::empty(DType::BFloat16, Dims{matrix.size(1), groups, rows});
  auto* const bits = by_column.data<uint16_t>();
  for_each_group(matrix, threads, [&](int64_t group, int64_t column, const Group& weights) {
    const Range range = choose_range(weights, type);
    uint16_t* const place = bits + (((column * groups) + group) * rows);
    place[0] = bfloat16_bits(range.scale);
    if (rows == 2) place[1] = bfloat16_bits(range.offset);
  });
  return permute(by_column, {1, 2, 0});
}

/// `ranges` is what `choose_ranges` gave.
Tensor round_to_steps(const Tensor& matrix, const Tensor& ranges, WeightType type, int threads) {
  const bool has_nibbles = type == WeightType::Int4;
  const int64_t per_byte = has_nibbles ? 2 : 1;
  const int64_t length = ceil_div(matrix.size(0), per_byte);
  const int64_t groups = ranges.size(0);
  const Tensor by_column = Tensor::empty(has_nibbles ? DType::Byte : DType::Char, Dims{matrix.size(1), length});
  auto* const bytes = by_column.data<uint8_t>();
  const auto* const bits = ranges.data<uint16_t>();
  for_each_group(matrix, threads, [&](int64_t group, int64_t column, const Group& weights) {
    const uint16_t* const place = bits + (((column * groups) + group) * (has_nibbles ? 2 : 1));
    const Range range{from_bfloat16_bits(place[0]), has_nibbles ? from_bfloat16_bits(place[1]) : 0};
    const Eigen::Array<int, group_size, 1> steps = range.steps(weights, type).cast<int>();
    const int64_t start = group * group_size / per_byte;
    for (int64_t i = 0; i < std::min(group_size / per_byte, length - start); ++i) {
      bytes[(column * length) + start + i] = static_cast<uint8_t>(
          has_nibbles ? (steps[2 * i] + nibble_zero) | ((steps[(2 * i) + 1] + nibble_zero) << 4) : steps[i]);
    }
  });
  return transpose(by_column, 0, 1);
}

}  // namespace

NarrowMatmulCall with_rounded_weights(const Tensor& left, const Tensor& weight, WeightType type, Workspace& workspace) {
  const WeightCache cache = cache_in(workspace);
  const std::string name = type == WeightType::Int4 ? "int4 groups" : "int8 groups";
  const Tensor ranges = cache(weight, "ranges of " + name,
                              [&](const Tensor& source) { return choose_ranges(source, type, workspace.threads()); });
  const Tensor steps = cache(weight, name, [&](const Tensor& source) {
    return round_to_steps(source, ranges.peeked(), type, workspace.threads());
  });
  return {.left = left, .right = steps, .ranges = ranges, .group = group_size};
}

}  // namespace relight::cpu
