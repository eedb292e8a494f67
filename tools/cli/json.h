#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace relight::cli {

using Json = nlohmann::ordered_json;

/// Bytes from a model that are not UTF-8 become U+FFFD.
inline void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace relight::cli
