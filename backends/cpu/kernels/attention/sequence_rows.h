#pragma once

#include "backends/codegen/routine.h"

namespace relight::cpu {

/// Consecutive rows of a matrix.
struct Rows {
  emit::Val end() const { return first + count; }
  /// Divides them evenly into as few blocks of at most `most` rows as can be. One beyond the last is empty.
  Rows block(emit::Val index, emit::Val most) const;

  emit::Val first, count;
};

/// Finds the rows of each of the sequences that are packed into an operand, from offsets that come from data.
class SequenceRows {
 public:
  /// The operand has `rows` in all.
  SequenceRows(Value* offsets, Extent rows, Size longest, KernelCode& kernel);

  Extent sequences() const { return sequences_; }
  Extent longest() const { return longest_; }
  /// Reports a fault and gives no rows, unless the sequences cover the operand in order and none is too long.
  Rows emit(emit::Val sequence) const;

 private:
  int offsets_;
  Extent stride_, sequences_, rows_, longest_;
};

}  // namespace relight::cpu
