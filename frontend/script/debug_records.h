#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/support/source.h"

namespace relight {

/// Where the code at `offset` of a generated file came from, by that file's `.debug_pkl`: the author's Python source
/// for a scripted model, and the line that made the call for a traced one.
///
/// Nothing if the records do not say, or are damaged: they only serve to explain another error.
std::optional<SourceRange> find_origin(std::string_view debug_pickle, uint32_t offset);

}  // namespace relight
