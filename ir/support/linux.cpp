#include <algorithm>
#include <charconv>
#include <fstream>
#include <iterator>
#include <sstream>
#include <vector>

#include "ir/support/os.h"

namespace relight {
namespace {

namespace fs = std::filesystem;

/// A place where a hierarchy of groups that can set a quota is mounted.
struct Mount {
  bool is_version_2;
  fs::path top_group;  ///< The group that `folder` stands for. In a container it is often the container's own.
  fs::path folder;
};

bool lists_cpu(const std::string& controllers) { return ("," + controllers + ",").find(",cpu,") != std::string::npos; }

/// A path of `mountinfo`, which writes blanks and backslashes as a backslash and three octal digits.
fs::path unescaped(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos && at + 3 < text.size(); at = text.find('\\', at + 1)) {
    int code = 0;
    std::from_chars(&text[at + 1], &text[at + 4], code, 8);
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

/// A line reads `id parent device top_group folder ... - type source options`.
std::vector<Mount> find_mounts(const fs::path& root) {
  std::vector<Mount> mounts;
  std::ifstream table(root / "proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    if (line.find(" - cgroup") == std::string::npos) continue;
    std::istringstream stream(line);
    const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
    if (words.size() < 10) continue;
    const bool is_version_2 = words[words.size() - 3] == "cgroup2";
    if (is_version_2 || lists_cpu(words.back()))
      mounts.push_back({is_version_2, unescaped(words[3]), root / unescaped(words[4]).relative_path()});
  }
  return mounts;
}

/// The process's group, from the top of `mount`. Empty if that does not show it. A line reads `id:controllers:group`.
fs::path own_group(const fs::path& root, const Mount& mount) {
  std::ifstream table(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  for (std::string group; std::getline(std::getline(std::getline(table, id, ':'), controllers, ':'), group);) {
    if (mount.is_version_2 ? !controllers.empty() : !lists_cpu(controllers)) continue;
    const fs::path below = fs::path(group).lexically_relative(mount.top_group);
    return below.empty() || *below.begin() == ".." ? fs::path() : below;
  }
  return {};
}

/// A group without a quota says `max` in version 2, and -1 in version 1.
std::optional<int64_t> quota_in(const fs::path& folder, bool is_version_2) {
  int64_t time = 0;
  int64_t period = 0;
  if (is_version_2) {
    std::ifstream(folder / "cpu.max") >> time >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> time;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? std::optional(((time - 1) / period) + 1) : std::nullopt;
}

}  // namespace

std::optional<int64_t> cpu_quota(const fs::path& root) {
  std::optional<int64_t> least;
  for (const Mount& mount : find_mounts(root)) {
    for (fs::path group = own_group(root, mount);; group = group.parent_path()) {
      if (const std::optional<int64_t> quota = quota_in(mount.folder / group, mount.is_version_2))
        least = std::min(*quota, least.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace relight
