#pragma once

#include "runtime/dispatch/operator.h"

/// The Conjugate and Negative keys, which mark views whose elements are yet to be conjugated or negated.
namespace relight {

/// A view of `tensor` that has the key `mark` if `tensor` lacks it, and the reverse.
Tensor toggle(const Tensor& tensor, DispatchKey mark);

/// `tensor` if it lacks the key `mark`, and else a copy to which that has been applied.
Tensor resolve(const Tensor& tensor, DispatchKey mark);

/// The fallback of both keys. Views hand the mark on. Other operators get resolved copies, and what they write to one
/// goes back to the view.
IValue resolve_lazy_views(const Operator& op, DispatchKeySet keys, Args args);

}  // namespace relight
