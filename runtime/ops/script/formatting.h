#pragma once

#include <string>

#include "ir/values/ivalue.h"

namespace relight {

/// TorchScript's `str`, which unlike Python's puts no quotes around the strings in a container.
std::string text_of(const IValue& value);

}  // namespace relight
