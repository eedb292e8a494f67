#pragma once

#include <array>

#include "backends/codegen/routine.h"
#include "backends/cpu/kernels/context.h"
#include "runtime/ops/nn/attention.h"

namespace relight::cpu {

/// What the kernels of attention share: finding the rows of their operands, and the softmax over one query's scores.
class AttentionOperands {
 public:
  enum Input : uint8_t { Query, Key, Values, Bias, Masked };

  AttentionOperands(const AttentionNode& attention, KernelCode& kernel, const Context& context);

  DType dtype() const { return dtype_; }
  emit::Element element() const { return vector_.element; }
  /// The softmax reads and writes up to this many scores beyond the last.
  int softmax_lanes() const { return vector_.lanes; }

  /// Where a row starts, in elements from the operand's first. `row` may be a vector.
  emit::Val start_of_row(Input input, std::span<const emit::Val> batch, emit::Val row) const;
  emit::Val row_pointer(Input input, std::span<const emit::Val> batch, emit::Val row) const;

  /// The products of one query with some keys.
  struct Scores {
    emit::Val pointer;
    emit::Val first_key, keys;
  };
  /// Scales, masks and biases them in place. Returns the highest.
  emit::Val emit_scores(const Scores& scores, std::span<const emit::Val> batch, emit::Val query) const;
  /// What to subtract from scores of which `peak` is the highest.
  static emit::Val shift_for(emit::Val peak);
  /// Replaces finished scores by their weights. Returns the sum.
  emit::Val emit_weights(const Scores& scores, emit::Val shift) const;

  /// A double that `variable_bits` has described, as an element.
  emit::Val emit_number(Extent bits) const;

 private:
  static constexpr size_t input_count = Masked + 1;

  DType dtype_;
  emit::Shape vector_;
  std::array<std::optional<int>, input_count> operands_;
  std::array<std::vector<Extent>, input_count> strides_;  ///< Only the bias and the mask have their last.
  Extent scale_;
};

}  // namespace relight::cpu
