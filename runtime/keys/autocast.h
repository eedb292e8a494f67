#pragma once

#include "runtime/dispatch/operator.h"

/// The key AutocastCPU, which a thread's calls have while its `Modes` ask for either kind of lower precision.
///
/// Inside a model's own `with torch.autocast("cpu")`, it converts the arguments of each call as TorchScript does, and
/// so changes element types. For the `Precision` that a user asked for, it redirects products with frozen weights to
/// narrower ones. Those still give floats, so the model sees only other roundings.
namespace relight {

/// The fallback of the key.
IValue autocast(const Operator& op, DispatchKeySet keys, Args args);

}  // namespace relight
