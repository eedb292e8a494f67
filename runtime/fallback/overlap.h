#pragma once

#include "ir/values/tensor.h"

/// The writes that PyTorch refuses because their result would depend on the order of elements.
///
/// Like PyTorch, these functions judge only dense tensors, and let two with gaps between their elements pass.
namespace relight {

/// Whether several elements of `tensor` are one place in memory, as after `expand`.
bool has_repeats(const Tensor& tensor);
/// The dimensions along which they are.
Dims repeated_dims(const Tensor& tensor);
/// A view that has each of those places once.
Tensor without_repeats(const Tensor& tensor);
/// Throws if `written` has repeats.
void check_no_repeats(const Tensor& written);

/// Throws if `read` shares memory with `written`.
void check_no_overlap(const Tensor& written, const Tensor& read);
/// The same, but both may be the same elements in the same order, as in `x.add_(x)`.
void check_no_partial_overlap(const Tensor& written, const Tensor& read);

}  // namespace relight
