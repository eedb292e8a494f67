#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace relight {

/// How many processors' worth of time this process's control groups allow it, rounded up. Nothing if none sets a quota.
///
/// It is the least quota of the process's own group and of all visible groups above it, under cgroup v1 and v2.
/// `/proc` and the groups' mount points are looked up under `root`.
std::optional<int64_t> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace relight
