#pragma once

#include "frontend/exported/json/json.h"
#include "frontend/exported/program.h"

namespace relight::exported {

/// Reads a serialized `TreeSpec`, which must have `leaves` leaves. `named_tuples` gives the fields of such classes.
Tree read_tree(std::string_view text, size_t leaves, const Json& named_tuples);

}  // namespace relight::exported
