#pragma once

#include <string_view>

#include "runtime/ops/functional.h"

/// Batches of sequences of unequal lengths. A packed batch holds the first step of every sequence, then the second
/// step of those that have one, and so on; its `batch_sizes` count the sequences at each step.
namespace relight {

/// The elements of a vector of lengths or batch sizes, which must be positive and never rise. `name` is for errors.
Dims descending_counts(const Tensor& counts, std::string_view name);

/// Where the rows of packed data lie among the `[steps, batch]` places of the padded form.
struct PackedPlaces {
  /// It reads no elements under capture. `rows` is the length of the data.
  PackedPlaces(const Tensor& batch_sizes, Size batch, Size rows);

  Tensor is_used;  ///< Whether each place has a row.
  Tensor rows;     ///< The row of each place, or 0 if it has none.
  Tensor places;   ///< The place of each row, counted through both dimensions.
};

}  // namespace relight
