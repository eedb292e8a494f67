#pragma once

#include <string_view>

#include "ir/sizes/extents.h"
#include "runtime/ops/functional.h"

/// What operators on `[batch, channels, spatial...]` tensors share.
namespace relight {

/// `values` with one entry for each of `rank` spatial dimensions. `name` is for the error message.
inline Dims per_dimension(const Dims& values, int64_t rank, std::string_view name) {
  check(values.size() == 1 || std::ssize(values) == rank, "{} must have 1 or {} entries, but is {}", name, rank,
        values);
  for (const Size value : values) bounded(value);
  return values.size() == 1 ? Dims(rank, values[0]) : values;
}

/// A vector as a view that broadcasts along dimension 1 of a tensor of `rank` dimensions.
inline Tensor along_channels(const Tensor& vector, int64_t rank) {
  Dims sizes(rank - 1, 1);
  sizes[0] = vector.numel();
  return reshape(vector, sizes);
}

/// The argument of `constant_pad`, from the amounts before and after each spatial dimension.
inline Dims pad_list(const Dims& before, const Dims& after) {
  Dims pads;
  for (int64_t dim = std::ssize(before) - 1; dim >= 0; --dim) pads.insert(pads.end(), {before[dim], after[dim]});
  return pads;
}

/// The last `count` dimensions, counted from the end.
inline Dims last_dims(int64_t count) {
  Dims dims;
  for (int64_t dim = -count; dim < 0; ++dim) dims.push_back(dim);
  return dims;
}

/// The sizes of the last `count` dimensions.
inline Dims last_sizes(const Tensor& self, int64_t count) { return {self.sizes().end() - count, self.sizes().end()}; }

/// The sizes of `self`, with the last `count` replaced by `last`.
inline Dims with_last_sizes(const Tensor& self, int64_t count, const Dims& last) {
  Dims sizes(self.sizes().begin(), self.sizes().end() - count);
  sizes.insert(sizes.end(), last.begin(), last.end());
  return sizes;
}

/// Checks that `input` has channels and `rank` spatial dimensions, with or without a batch.
inline void check_spatial_rank(const Tensor& input, int64_t rank) {
  check(input.dim() == rank + 1 || input.dim() == rank + 2, "the input must have {} or {} dimensions, but is {}",
        rank + 1, rank + 2, input);
}

/// Checks the rank, and that nothing but the batch is empty.
inline void check_image(const Tensor& input, int64_t rank) {
  check_spatial_rank(input, rank);
  check(numel(last_sizes(input, rank + 1)) > 0, "only the batch may be empty, but the input is {}", input);
}

/// The type of what a layer gives for an empty `input`, which PyTorch only scales by one element of `weight`.
inline DType type_beside(const Tensor& input, const Tensor& weight) {
  return weight.defined() && category(weight.dtype()) > category(input.dtype()) ? weight.dtype() : input.dtype();
}

/// The elements of `self` in row-major order, with these sizes. Unlike `reshape`, it always copies.
inline Tensor copy_reshaped(const Tensor& self, const Dims& sizes) {
  return view(copy_as(self, self.dtype(), Geometry::contiguous(self.sizes()).strides), sizes);
}

}  // namespace relight
