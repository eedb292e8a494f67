#pragma once

#include "api/value_files.h"

namespace relight {

/// The leaves of a result, named `output0`, `output1` and so on, or by their keys within a dict. A sparse or nested
/// tensor gives its parts, such as `output0.indices` and `output0.values`.
NamedValues flatten_result(const IValue& result);

}  // namespace relight
