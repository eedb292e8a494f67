#pragma once

#include <string_view>

#include "runtime/ops/functional.h"

/// Batches of sequences of unequal lengths. A packed batch holds the first step of every sequence, then the second
/// step of those that have one, and so on; its `batch_sizes` count the sequences at each step.
namespace relight {

/// The elements of a vector of lengths or batch sizes, which must be positive and never rise. `name` is for errors.
Dims descending_counts(const Tensor& counts, std::string_view name);

}  // namespace relight
