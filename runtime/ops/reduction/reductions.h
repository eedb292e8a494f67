#pragma once

#include "runtime/ops/functional.h"

/// What the families that reduce over dimensions share.
namespace relight {

using OptionalDType = std::optional<DType>;
using OptionalDims = std::optional<Dims>;

/// The dimensions that an argument names. To PyTorch's reductions, none means all.
inline Dims chosen_dims(const Tensor& self, const OptionalDims& dims) {
  return dims && !dims->empty() ? *dims : identity_order(self.dim());
}

/// Calls `reducer(self, dims)`, which leaves the dimensions with size 1, and drops them unless `keep`.
template <class Reducer>
Tensor reduce(Reducer reducer, const Tensor& self, const OptionalDims& dims, bool keep) {
  const Dims chosen = chosen_dims(self, dims);
  const Tensor result = reducer(self, chosen);
  return keep ? result : squeeze(result, chosen);
}

/// How many elements go into each result.
Size reduced_count(const Tensor& self, const Dims& dims);

/// Integers are summed and multiplied as Long, unless another type is asked for.
Tensor accumulated(const Tensor& self, OptionalDType dtype);

/// `extremes`, which are those of `self` over `dims`, but with a gradient that goes to the first of equal elements.
Tensor first_of(const Tensor& extremes, const Tensor& self, const Dims& dims);
/// `sqrt`, for a length: its derivative at zero is zero.
Tensor root(const Tensor& squares);
/// Each element's position along `dim`, as a tensor that broadcasts with `self`.
Tensor positions_along(const Tensor& self, int64_t dim);

}  // namespace relight
