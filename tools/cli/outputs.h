#pragma once

#include <filesystem>
#include <vector>

#include "tools/cli/commands.h"

namespace relight::cli {

/// Throws unless a command can write all of `outputs` and lose nothing by it: each needs a folder, and none may be
/// another of them or a file that `settings` has the command read, under whatever name. Empty paths are skipped.
///
/// Call it before the work starts.
void check_outputs(const Settings& settings, const std::vector<std::filesystem::path>& outputs);

/// Has the signals that ask a program to end first remove a file that is only partly written.
void clean_up_on_signals();

}  // namespace relight::cli
