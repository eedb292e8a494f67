#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "ir/support/source.h"
#include "ir/types/qualified_name.h"
#include "ir/types/symbol.h"

namespace relight {

/// The newest format version, in which every operator has today's meaning.
inline constexpr int newest_format_version = 10;

/// The Python module, outside any archive, of the functions that give old operators their old meanings.
inline constexpr std::string_view upgrader_module = "__upgraders__";

std::shared_ptr<const Source> upgrader_source();

/// The functions in that module that a call to `op` means in an archive of `version`, if its arguments fit one.
std::vector<QualifiedName> upgrader_names(Symbol op, int version);

}  // namespace relight
