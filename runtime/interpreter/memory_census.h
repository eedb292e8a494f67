#pragma once

#include "runtime/interpreter/code.h"

namespace relight {

/// About the memory of the strings and containers in `value`, without the elements of tensors.
int64_t container_bytes(const IValue& value);

/// Throws if the strings and containers in `frame` do not fit in this thread's budgets beside its tensors.
///
/// Tensors are counted as they are allocated, but these grow in too many places. So they are counted from time to time,
/// and a call that comes soon after the last count does nothing.
void take_census(const Frame& frame);

}  // namespace relight
