#pragma once

#include <optional>
#include <vector>

#include "ir/values/tensor.h"

/// Views, for composites to build on. They only compute sizes and strides, so they need no dispatch.
/// Dimensions may count from the end.
namespace relight {

/// `sizes` may hold one -1. Throws if the strides do not allow it; `reshape` copies then.
Tensor view(const Tensor& self, const Dims& sizes);
/// Returns nothing if the strides do not allow it.
std::optional<Tensor> try_view(const Tensor& self, const Dims& sizes);
/// A size of -1 keeps the tensor's.
Tensor expand(const Tensor& self, const Dims& sizes);
Tensor permute(const Tensor& self, const Dims& order);
Tensor transpose(const Tensor& self, int64_t a, int64_t b);
Tensor movedim(const Tensor& self, int64_t from, int64_t to);
Tensor unsqueeze(const Tensor& self, int64_t dim);
/// Removes those of `dims` that have size 1.
Tensor squeeze(const Tensor& self, const Dims& dims);
/// Splits one dimension into several.
Tensor unflatten(const Tensor& self, int64_t dim, const Dims& sizes);
Tensor select(const Tensor& self, int64_t dim, Size index);
/// Slices by Python's rules for slices.
Tensor slice(const Tensor& self, int64_t dim, std::optional<Size> start, std::optional<Size> end, int64_t step = 1);
Tensor narrow(const Tensor& self, int64_t dim, Size start, Size length);
/// Sliding windows: `dim` counts them, and a new last dimension runs through each.
Tensor unfold(const Tensor& self, int64_t dim, Size size, Size step, int64_t dilation = 1);
std::vector<Tensor> split(const Tensor& self, const Dims& sizes, int64_t dim);
std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim);
std::vector<Tensor> unbind(const Tensor& self, int64_t dim);

/// Returns `dims` sorted, counted from the start, and checked for repeats. A tensor of rank 0 has none.
Dims wrap_dims(const Dims& dims, int64_t rank);

}  // namespace relight
