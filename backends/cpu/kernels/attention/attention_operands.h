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
  emit::Val row_stride(Input input, size_t batch_rank) const { return strides_[input][batch_rank]; }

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

  /// Whether a key can be *hidden* from a query: its bias is -inf or the lowest finite number. If the operands are
  /// moderate, and the query sees another key, it then has a weight of exactly zero.
  bool may_hide_keys() const { return operands_[Bias].has_value() && has_moderate_scale_; }
  /// The number of keys from `first_key` on after which all are hidden from `query`, up to a vector too many.
  emit::Val emit_count_until_hidden(std::span<const emit::Val> batch, emit::Val query, emit::Val first_key,
                                    emit::Val keys) const;
  emit::Val lowest() const;
  /// Whether no product of numbers like those of this matrix can change the lowest number when added to it.
  emit::Val emit_is_moderate(emit::Val first, emit::Val lines, emit::Val stride, emit::Val length) const;

  /// A double that `variable_bits` has described, as an element.
  emit::Val emit_number(Extent bits) const;

 private:
  static constexpr size_t input_count = Masked + 1;

  /// Reads a vector of the bias or the mask, from a key on.
  std::function<emit::Val(emit::Val, const emit::Mask&)> reader(Input input, std::span<const emit::Val> batch,
                                                                emit::Val query, emit::Val first_key) const;

  DType dtype_;
  emit::Shape vector_;
  std::array<std::optional<int>, input_count> operands_;
  std::array<std::vector<Extent>, input_count> strides_;  ///< Only the bias and the mask have their last.
  Extent scale_;
  bool has_moderate_scale_;
};

}  // namespace relight::cpu
