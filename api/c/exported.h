#pragma once

#include "ir/values/ivalue.h"

namespace relight::c {

/// A model's value as C sees it: of the kinds that `relight_kind` lists, and sharing nothing with the model but the
/// elements of tensors.
IValue exported(const IValue& value);

}  // namespace relight::c
