#pragma once

#include "backends/cuda/kernels/attention/products.h"

namespace relight::cuda {

/// What a score weighs where `peak` weighs 1. If both are -inf, that is zero.
emit::Val relative_weight(emit::Val score, emit::Val peak);
/// What turns weights that add up to `total` into a softmax: its inverse, or `vacant` if it is zero.
emit::Val normalizer(emit::Val total, emit::Val vacant);

/// The softmax of a thread's two rows, whose scores come a tile at a time. Weights are relative to the highest score so
/// far, and whatever has been added up with them fades when that rises. A score of NaN or inf makes the total NaN.
class OnlineSoftmax {
 public:
  OnlineSoftmax();

  /// Returns the weights of `scores`, and brings `sums` to the same scale.
  Fragments weigh(Fragments scores, Fragments& sums) const;

  emit::Val peak(size_t row) const { return peaks_[row].get(); }
  /// The sum of the weights. The whole warp must ask.
  emit::Val total(size_t row) const { return fold_quad(totals_[row].get(), std::plus()); }

 private:
  std::array<emit::Variable, 2> peaks_;
  std::array<emit::Variable, 2> totals_;  ///< They count only this thread's weights.
};

}  // namespace relight::cuda
