#pragma once

#include <cstdint>
#include <string_view>

namespace relight {

/// The version of IR text and of GraphML, which spells types and attributes as IR text does. A file that names none has
/// version 1. It rises with each change that would make an earlier Relight misread a file.
inline constexpr int64_t text_version = 1;

/// Throws an `ErrorKind::File` error unless `version` is a number from 1 to `text_version`.
void check_text_version(std::string_view version);

}  // namespace relight
