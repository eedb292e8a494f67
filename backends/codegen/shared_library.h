#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "backends/codegen/machine.h"

namespace relight {

/// Links one object file into a shared library that depends on libc and libm, without needing either for `machine`.
///
/// It runs lld, and throws an `ErrorKind::Unsupported` error if that is not installed.
void link_shared_library(std::string_view object, const Machine& machine, const std::string& soname,
                         const std::filesystem::path& output);

}  // namespace relight
