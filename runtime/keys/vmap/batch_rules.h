#pragma once

#include <optional>

#include "runtime/dispatch/operator.h"

namespace relight {

/// Makes a pure call on batched tensors as one call on all `count` samples, by the rule for the operator's kind or for
/// its `BatchForm`. Each result has the type and the strides that one sample's would.
///
/// Returns nothing, having done nothing, if no rule serves these arguments.
std::optional<IValue> apply_batch_rule(const Operator& op, Args args, Size count);

}  // namespace relight
