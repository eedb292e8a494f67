#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ir/support/memory_file.h"

namespace relight::cpu {

/// The sealed file `name` that another process of this user holds, or else the one that `make` returns. Either way,
/// others find it through this process for as long as the result lives. Those that come meanwhile wait a while for
/// `make`.
///
/// Processes meet in `relight-UID` in the temporary folder, which holds only links to their descriptors. It returns
/// nothing if that folder cannot be made, or is not private.
std::optional<os::MemoryFile> find_or_post(const std::string& name,
                                           const std::function<std::optional<os::MemoryFile>()>& make);

}  // namespace relight::cpu
