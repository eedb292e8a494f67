#pragma once

#include <array>
#include <memory>

#include "backends/cuda/kernels/attention/staging.h"

namespace relight::cuda {

/// A thread's share of a matrix with the 16 rows of its warp: `fragment_sums` floats for each eight columns.
using Fragments = std::vector<emit::Val>;

/// Which of a thread's two rows element number `index` of its `Fragments` lies in.
constexpr size_t row_of(size_t index) { return sum_place(0, static_cast<int>(index % fragment_sums)).row / 8; }
/// How many columns it lies beyond that thread's first element.
constexpr int64_t column_of(size_t index) {
  return static_cast<int64_t>(index / fragment_sums * fragment_columns) +
         sum_place(0, static_cast<int>(index % fragment_sums)).column;
}

/// Variables that carry `Fragments` through loops and branches. They start as zeros.
class FragmentVariables {
 public:
  explicit FragmentVariables(int columns);

  Fragments get() const;
  void set(const Fragments& values) const;

 private:
  std::vector<emit::Variable> variables_;
};

/// Folds `value` over a quad, all of whose threads get the result.
emit::Val fold_quad(emit::Val value, const std::function<emit::Val(emit::Val, emit::Val)>& fold);

/// The two products of attention for the rows of one warp, in the open function. The queries stay in registers.
class WarpProducts {
 public:
  /// Reads the thread's share of its two queries, which start at `queries`.
  static std::unique_ptr<WarpProducts> make(const Tiling& tiling, const RowLayout& layout,
                                            const std::array<emit::Val, 2>& queries);
  virtual ~WarpProducts() = default;

  /// The queries times the keys.
  virtual Fragments scores(const Tile& keys) const = 0;
  /// `sums` plus the weights times the values.
  virtual Fragments add_weighted(Fragments sums, const Fragments& weights, const Tile& values) const = 0;
};

}  // namespace relight::cuda
