#pragma once

#include <Eigen/Core>

#include "runtime/fallback/shared_work.h"
#include "runtime/ops/elements.h"

/// How the kernels of linear algebra see their tensors: as Eigen's matrices, in double precision.
namespace relight::matrices {

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// A rough cost of any work on one matrix.
inline int64_t factoring_cycles(int64_t rows, int64_t columns) {
  constexpr int64_t cycles_per_element = 8;
  return rows * columns * (std::min(rows, columns) + cycles_per_element);
}

/// A copy of a batch of matrices, to work on in place.
template <class T>
class Batch {
 public:
  explicit Batch(const Tensor& source)
      : elements_(source), dtype_(source.dtype()), rows_(source.size(-2)), columns_(source.size(-1)) {}

  /// Returns zero if the matrices are empty, since there is then nothing to do.
  int64_t count() const { return elements_.empty() ? 0 : std::ssize(elements_) / (rows_ * columns_); }
  Eigen::Map<Matrix<T>> operator[](int64_t i) const {
    return {elements_.data() + (i * rows_ * columns_), rows_, columns_};
  }
  /// Calls `work` on ranges of the matrices' numbers, under the rules of `share_work`.
  void for_each_range(const RangeWork& work) const { share_work(count(), factoring_cycles(rows_, columns_), work); }
  /// The same for one matrix at a time.
  void for_each(const std::function<void(int64_t)>& visit) const {
    for_each_range([&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) visit(i);
    });
  }
  Tensor tensor(DType dtype) const { return cast(elements_.tensor(), dtype); }
  /// The matrices in the type that they came in.
  Tensor tensor() const { return tensor(dtype_); }

 private:
  Elements<T> elements_;
  DType dtype_;
  int64_t rows_;
  int64_t columns_;
};

/// Calls `visit` with a value of the type in which `a` is computed.
template <class Visit>
auto with_field(const Tensor& a, Visit visit) {
  return is_complex(a.dtype()) ? visit(Complex()) : visit(double());
}

}  // namespace relight::matrices
