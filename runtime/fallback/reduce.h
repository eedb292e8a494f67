#pragma once

#include "ir/values/tensor.h"

namespace relight {

enum class ReductionKind : uint8_t { Sum, Product, Max, Min };

/// `sizes`, with 1 for each of `dims`.
Dims reduced_sizes(Dims sizes, const Dims& dims);

/// What folding no elements of `dtype` gives. Folding it in changes nothing.
Scalar identity_of(ReductionKind kind, DType dtype);

/// The fallback kernel of every reduction. Floats are summed as doubles.
Tensor reduce(ReductionKind kind, const Tensor& input, const Dims& dims);

}  // namespace relight
