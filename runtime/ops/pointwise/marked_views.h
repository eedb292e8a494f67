#pragma once

#include "ir/values/tensor.h"

/// The keys Conjugate and Negative *mark* views whose elements are yet to be conjugated or negated.
namespace relight {

/// A view of `tensor` that has the key `mark` if `tensor` lacks it, and the reverse.
Tensor toggle(const Tensor& tensor, DispatchKey mark);

/// A view of `tensor` with the marks that `model` has, ZeroTensor included, or `tensor` if those are its own.
Tensor with_marks_of(const Tensor& model, Tensor tensor);

/// A copy of `tensor` whose elements are conjugated or negated, as `mark` says.
Tensor apply(const Tensor& tensor, DispatchKey mark);

/// `tensor` if it lacks the key `mark`, and else a copy to which that has been applied.
Tensor resolve(const Tensor& tensor, DispatchKey mark);

}  // namespace relight
