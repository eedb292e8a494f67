#pragma once

#include "runtime/dispatch/operator.h"

/// The key AutocastCPU, which a thread's calls have while its `Modes` ask for either kind of lower precision.
///
/// Inside a model's own `with torch.autocast("cpu")`, it converts the arguments of each call as TorchScript does, and
/// so changes element types. For the `Precision` that a user asked for, it redirects products with frozen weights to
/// narrower ones. Those still give floats, so the model sees only other roundings.
namespace relight {

/// What autocast does to the tensors that are direct arguments of an operator.
enum class CastPolicy : uint8_t {
  Keep,
  Reduce,  ///< Floats take the scope's type.
  Widen,   ///< Half precision becomes float.
};

CastPolicy cast_policy(const FunctionSchema& schema);

/// The fallback of the key.
IValue autocast(const Operator& op, DispatchKeySet keys, Args args);

}  // namespace relight
