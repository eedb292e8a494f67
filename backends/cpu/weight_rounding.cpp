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
  /// The range in which step 0 stands for `middle` times the scale.
  static Range stored(float scale, float middle) {
    const float rounded = from_bfloat16_bits(bfloat16_bits(scale));
    return {rounded, from_bfloat16_bits(bfloat16_bits(middle * rounded))};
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

Range choose_range(const Group& weights, WeightType type) {
  if (!weights.allFinite()) return {NAN, NAN};
  if (type == WeightType::Int8) return Range::stored(weights.abs().maxCoeff() / INT8_MAX, 0);

  // Sixteen steps are so few that it pays to let the extremes overshoot a little, and to fit the scale to the rest. One
  // step stands for zero, since the largest inputs tend to meet the smallest weights.
  constexpr float steps_spanned = (2 * nibble_zero) - 0.5F;
  constexpr int refinements = 2;
  const float low = std::min(weights.minCoeff(), 0.F) / steps_spanned;
  const float high = std::max(weights.maxCoeff(), 0.F) / steps_spanned;
  if (!std::isnormal(high - low)) return {0, 0};
  const float middle = std::rint((((high + low) / (high - low) * steps_spanned) + 1) / 2);
  Range range = Range::stored(high - low, middle);
  for (int i = 0; i < refinements; ++i) {
    const Group multiples = range.steps(weights, WeightType::Int4) + middle;
    const float fitted = (multiples * weights).sum() / multiples.square().sum();
    if (std::isnormal(fitted)) range = Range::stored(fitted, middle);
  }
  return range;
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

  /// Group number `group` of a column. A short one is filled up with zeros.
  Group group_at(int64_t group, int64_t column) const {
    const float* const start = first_ + (group * group_size * row_stride_) + (column * column_stride_);
    const int64_t count = std::min<int64_t>(group_size, depth - (group * group_size));
    if (row_stride_ == 1 && count == group_size) return Eigen::Map<const Group>(start);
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
  const int64_t groups = ceil_div(weights.depth, group_size);
  Eigen::ArrayXd squares = Eigen::ArrayXd::Zero(groups * group_size);
  for (int64_t column = 0; column < weights.columns; ++column) {
    for (int64_t group = 0; group < groups; ++group)
      squares.segment<group_size>(group * group_size) += weights.group_at(group, column).cast<double>().square();
  }
  Tensor factors = Tensor::empty(DType::Float, Dims{squares.size()});
  for (int64_t row = 0; row < squares.size(); ++row) {
    const auto factor = static_cast<float>(std::pow(squares[row] / static_cast<double>(weights.columns), 0.25));
    factors.data<float>()[row] = std::isnormal(factor) ? factor : 1;
  }
  return factors;
}

/// Calls `visit` with the number, the column and the weights of each group of `matrix`, on all threads. If there are
/// `row_factors`, the weights are divided by them.
template <class Visit>
void for_each_group(const Tensor& matrix, const Tensor& row_factors, int threads, const Visit& visit) {
  constexpr int64_t columns_per_task = 32;
  const Weights weights(matrix);
  const float* const factors = row_factors.defined() ? row_factors.data<float>() : nullptr;
  Workers(threads).run(weights.columns, columns_per_task, [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t column = begin; column < end; ++column) {
      for (int64_t group = 0; group * group_size < weights.depth; ++group) {
        Group elements = weights.group_at(group, column);
        if (factors) elements /= Eigen::Map<const Group>(factors + (group * group_size));
        visit(group, column, elements);
      }
    }
  });
}

Tensor choose_ranges(const Tensor& matrix, const Tensor& row_factors, WeightType type, int threads) {
  const int64_t rows = type == WeightType::Int4 ? 2 : 1;
  const int64_t groups = ceil_div(matrix.size(0), group_size);
  const Tensor by_column = Tensor::empty(DType::BFloat16, Dims{matrix.size(1), groups, rows});
  auto* const bits = by_column.data<uint16_t>();
  for_each_group(matrix, row_factors, threads, [&](int64_t group, int64_t column, const Group& weights) {
    const Range range = choose_range(weights, type);
    uint16_t* const place = bits + (((column * groups) + group) * rows);
    place[0] = bfloat16_bits(range.scale);
    if (rows == 2) place[1] = bfloat16_bits(range.offset);
  });
  return permute(by_column, {1, 2, 0});
}

/// `ranges` is what `choose_ranges` gave.
Tensor round_to_steps(const Tensor& matrix, const Tensor& row_factors, const Tensor& ranges, WeightType type,
                      int threads) {
  const bool has_nibbles = type == WeightType::Int4;
  const int64_t per_byte = has_nibbles ? 2 : 1;
  const int64_t length = ceil_div(matrix.size(0), per_byte);
  const int64_t groups = ranges.size(0);
  const Tensor by_column = Tensor::empty(has_nibbles ? DType::Byte : DType::Char, Dims{matrix.size(1), length});
  auto* const bytes = by_column.data<uint8_t>();
  const auto* const bits = ranges.data<uint16_t>();
  for_each_group(matrix, row_factors, threads, [&](int64_t group, int64_t column, const Group& weights) {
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
  const Tensor factors = type == WeightType::Int4 ? cache(weight, "row factors", choose_row_factors) : Tensor();
  const Tensor ranges = cache(weight, "ranges of " + name, [&](const Tensor& source) {
    return choose_ranges(source, factors, type, workspace.threads());
  });
  const Tensor steps = cache(weight, name, [&](const Tensor& source) {
    return round_to_steps(source, factors, ranges.peeked(), type, workspace.threads());
  });
  const Tensor rows = factors.defined() ? left * narrow(factors, 0, 0, weight.size(0)) : left;
  return {.left = rows, .right = steps, .ranges = ranges, .group = group_size};
}

}  // namespace relight::cpu
