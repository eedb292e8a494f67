#pragma once

#include "runtime/ops/call_reader.h"

/// Products in which both operands are rounded to integers, a *group* of the depth at a time: the weights beforehand,
/// and each row of the input as it comes. The sum over a group is exact, and the groups are summed as floats.
namespace relight {

/// The elements along the depth that share a scale. The last group is filled up with zeros.
inline constexpr int rounding_group = 32;
/// The largest element of an input's group becomes this integer, or its negative.
inline constexpr int highest_step = 127;
/// If all elements of an input's group are smaller than this, the inverse of their scale could overflow. They count as
/// zeros.
inline constexpr float least_rounded = 0x1p-119F;

/// How one group of rounded weights lies in memory, for a panel of `width` columns. A weight is `(step - zero) *
/// scale`.
///
/// First come the steps, in *lines* that have a *word* of four bytes for each column. Byte `i` of line `j` holds the
/// step of row `4 * j + i`. With 4 bits that is its low half, and the high one belongs to the row half a group later.
///
/// Then comes a *range* of two bytes for each column, which are the bits of the scale that follow its sign. With 4
/// bits, the last four of them are the zero instead.
struct RoundedGroup {
  static constexpr int word_bytes = 4;
  static constexpr int range_bytes = 2;
  /// How far a range lies below its place in a float.
  static constexpr int scale_shift = 15;
  /// The zero of steps that have 8 bits.
  static constexpr int byte_zero = 128;

  bool has_nibbles() const { return bits == 4; }
  /// The bits of a range that hold the zero.
  int zero_mask() const { return has_nibbles() ? 15 : 0; }
  int lines() const { return rounding_group * bits / 8 / word_bytes; }
  int64_t step_bytes() const { return lines() * width * word_bytes; }
  int64_t bytes() const { return step_bytes() + (width * range_bytes); }

  int bits;  ///< A step has 8 or 4.
  int64_t width;
};

/// `relight::rounded_matmul`: `left` times the matrix that `panels` stands for. An infinity or a NaN in a row of `left`
/// makes all of that row's results NaN.
template <class Operand>
struct RoundedMatmulView {
  static std::optional<RoundedMatmulView> of(CallReader<Operand> call) {
    static const Operator& op = find_operator("relight::rounded_matmul");
    if (call.op() != &op) return std::nullopt;
    const auto number = [&] { return unbox<int64_t>(call.constant()); };
    return RoundedMatmulView{
        call.operand(), call.operand(), call.operand(), {static_cast<int>(number()), number()}, number()};
  }

  /// It is Float, and its sizes are `[rows, depth]`.
  Operand left;
  /// It is Byte, and its sizes are `[panels, groups, layout.bytes()]`.
  Operand panels;
  /// If present, it has a Float for each element of the depth, by which `left` is multiplied before it is rounded.
  Operand factors;
  RoundedGroup layout;
  /// The last panel may have more than these need.
  int64_t columns;
};

using RoundedMatmulCall = RoundedMatmulView<Tensor>;
using RoundedMatmulNode = RoundedMatmulView<Value*>;

/// Makes the call.
Tensor rounded_matmul(const RoundedMatmulCall& product);

}  // namespace relight
