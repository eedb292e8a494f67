#pragma once

#include <vector>

#include "ir/values/tensor.h"

namespace relight {

/// The gradient of a stretch of memory, as the sum of the gradients of the views through which it was read.
///
/// That is the derivative of every view. Terms stay apart until they are read, so that the slices of a tensor fill one
/// buffer between them instead of each being padded with zeros, and a slice of a concatenation never leaves its part.
class GradientSum {
 public:
  /// `layout` is dense, and holds all windows.
  GradientSum(Geometry layout, DType dtype) : layout_(std::move(layout)), dtype_(dtype) {}

  /// `gradient` has sizes that broadcast with those of `window`, which may read an element many times. A zero tensor
  /// adds no term, and neither does an undefined one.
  void add(const Geometry& window, const Tensor& gradient);
  /// The sum, as a tensor with the sizes of `window`. It is a zero tensor if no term reaches there.
  Tensor read(const Geometry& window);

 private:
  /// Its window is counted from the layout's start, has falling strides and no dimension of size 1, and repeats
  /// nothing.
  struct Term {
    Geometry window;
    Tensor gradient;
  };

  /// Leaves one term, over the whole layout.
  void assemble();

  Geometry layout_;
  DType dtype_;
  std::vector<Term> terms_;
};

/// Whether two windows of one memory surely have no element in common.
bool are_disjoint(const Geometry& a, const Geometry& b);
/// Whether `window` may reach one element by two indices.
bool may_repeat(const Geometry& window);

}  // namespace relight
