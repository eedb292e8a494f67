#pragma once

#include <optional>

#include "ir/values/ivalue.h"

namespace relight {

/// Gives a value from outside, such as from a pickle or from Python, the type that the code declares for it.
///
/// Lists and dicts that do not know their element types learn them, in place. An int becomes a float, a string a
/// device, and a tuple a list or the reverse, where only that fits. Returns nothing if the value cannot be a `type`.
std::optional<IValue> conform(const IValue& value, const TypePtr& type);

}  // namespace relight
