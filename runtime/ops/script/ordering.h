#pragma once

#include <functional>
#include <vector>

#include "ir/values/ivalue.h"

/// Python's order of values.
namespace relight {

/// Answers `a < b` for two distinct objects, by running their `__lt__`.
using ObjectOrder = std::function<bool(const IValue& a, const IValue& b)>;

/// Python's `a < b`. Throws for values that have no order, which without `objects` includes objects.
bool precedes(const IValue& a, const IValue& b, const ObjectOrder& objects = nullptr);

/// The items of `list` in that order. Equal ones keep theirs.
std::vector<IValue> sorted_items(const List& list, bool is_reversed, const ObjectOrder& objects = nullptr);

}  // namespace relight
