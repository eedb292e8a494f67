#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "ir/support/memory_file.h"

namespace relight::cpu {

/// Where this user's processes meet: `relight-UID` in the temporary folder. It is empty if there is none.
std::filesystem::path default_board();

/// The sealed file `name` that another process of this user holds, or else the one that `make` returns. Either way,
/// others find it through this process for as long as the result lives. Those that come meanwhile wait a while for
/// `make`.
///
/// `folder` holds only links to the descriptors of those processes. It returns nothing if that cannot be made, or is
/// not private.
std::optional<os::MemoryFile> find_or_post(const std::filesystem::path& folder, const std::string& name,
                                           const std::function<std::optional<os::MemoryFile>()>& make);

}  // namespace relight::cpu
