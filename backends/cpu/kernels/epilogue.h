#pragma once

#include "backends/codegen/element_code.h"

namespace relight::cpu {

/// The pointwise operators that follow a contraction, applied to its results before they are stored.
///
/// It sees the space as `[outer..., rows..., column]`. The kernel gives an index for each outer dimension, and
/// numbers the rows as if they were one dimension.
class Epilogue {
 public:
  /// `form` must outlive it, and already be in that order. The kernel works on blocks of columns, which start at
  /// multiples of `granule`.
  Epilogue(LoopForm& form, int64_t outer_rank, int lanes, Size granule, KernelCode& kernel);

  Size cycles() const { return cycles_; }

  /// Some of the contraction's results, in memory that can be read up to a whole vector past each row's end.
  struct Block {
    emit::Val first_row, rows;
    emit::Val first_column, columns;  ///< Those beyond the space are left out.
    emit::Val results, result_stride;
  };
  void emit(std::span<const emit::Val> outer, const Block& block) const;

 private:
  class Emission;

  const LoopForm& form_;
  int64_t outer_rank_;
  int64_t row_rank_;
  ElementCode elements_;
  Size cycles_;
  int lanes_;  ///< The lanes of one step, which may take several registers.
  bool has_whole_steps_;
  std::vector<Extent> sizes_;
  std::vector<int> operands_;
  std::vector<std::vector<Extent>> strides_;
  Extent store_offset_;
};

}  // namespace relight::cpu
