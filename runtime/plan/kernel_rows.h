#pragma once

#include <optional>

#include "ir/graph/graph.h"

/// How the kernels of products and convolutions can work on a part of their result.
///
/// A *row* holds the columns of a product, or the channels of one pixel. The rows of all images are numbered through.
/// A *line* is the rows that share an image and the first spatial index, and a *band* is some lines that follow each
/// other. In a product each row is a line, and in a convolution of sequences each sequence is one.
///
/// A `KernelFunction` that `takes_bands` computes the band from row `a` to row `b`, instead of tasks, if it is given
/// the `begin` `~a` and the `end` `b`. Of its first operand it then reads only the rows that the band needs.
namespace relight {

namespace attr {
inline const Symbol feeds_next("attr::feeds_next");
}  // namespace attr

/// Whether `chain_products` has found that only the next kernel reads the result of this one, row by row.
inline bool feeds_next(const JitNode& kernel) { return kernel.has_attribute(attr::feeds_next); }

struct RowRange {
  int64_t size() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

/// A tensor, seen as rows.
struct RowShape {
  Size rows() const { return images * lines * width; }
  Size bytes() const { return rows() * row_bytes; }
  RowShape with(const SizeValues& values) const;

  Size images = 1;
  Size lines = 1;  ///< The lines in an image.
  Size width = 1;  ///< The rows in a line.
  Size row_bytes;
  bool is_packed = false;  ///< Whether row `i` starts `i * row_bytes` after the tensor does.
};

/// Which rows of its first operand a kernel reads for each row of its result.
struct KernelRows {
  /// Returns nothing unless the kernel starts with a convolution or with a product of two matrices.
  static std::optional<KernelRows> of(const JitNode& kernel);
  /// That first operand, as a value of the graph around a kernel for which `of` returns something.
  static Value* input_of(const JitNode& kernel);

  /// The band of the input that a band of the result needs. Neither end of it falls as `band` moves on.
  RowRange needed_for(RowRange band) const;
  KernelRows with(const SizeValues& values) const;

  RowShape input;
  RowShape result;
  /// Line `i` of an image needs `reach` lines of the input, from `i * stride - padding` on.
  Size stride = 1;
  Size padding = 0;
  Size reach = 1;
};

}  // namespace relight
