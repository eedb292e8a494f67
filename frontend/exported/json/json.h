#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "ir/support/error.h"

namespace relight::exported {

using Json = nlohmann::json;

/// Parses JSON as Python writes it, in which `Infinity`, `-Infinity` and `NaN` may stand bare. They become strings.
/// Throws a `Json::exception`, or an `Error` past `Limits::nesting`.
Json parse_json(std::string_view text);

/// The member `key` of an object, or null if it has none.
const Json& optional_member(const Json& object, std::string_view key);

/// The items of an array. Null has none.
const Json::array_t& items_of(const Json& array);

}  // namespace relight::exported
