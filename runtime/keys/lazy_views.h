#pragma once

#include "runtime/dispatch/operator.h"

/// The Conjugate and Negative keys, which mark views whose elements are yet to be conjugated or negated.
namespace relight {

/// The fallback of both keys. Views hand the mark on. Other operators get resolved copies, and what they write to one
/// goes back to the view.
IValue resolve_lazy_views(const Operator& op, DispatchKeySet keys, Args args);

}  // namespace relight
