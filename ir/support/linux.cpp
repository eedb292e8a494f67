#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <ctime>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>
#include <thread>

#include "ir/support/os.h"

namespace relight::os {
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

/// The process's group, from the top of `mount`. It is empty if that does not show it. A line reads
/// `id:controllers:group`.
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

struct Event {
  uint32_t type;
  uint64_t config;
};

constexpr Event read_misses(uint64_t cache) {
  return {PERF_TYPE_HW_CACHE, cache | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16};
}

const std::map<std::string, Event>& events() {
  static const std::map<std::string, Event> all{
      {"cycles", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES}},
      {"instructions", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS}},
      {"branches", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS}},
      {"branch-misses", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES}},
      {"cache-references", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES}},
      {"cache-misses", {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES}},
      {"L1-dcache-load-misses", read_misses(PERF_COUNT_HW_CACHE_L1D)},
      {"LLC-load-misses", read_misses(PERF_COUNT_HW_CACHE_LL)},
      {"dTLB-load-misses", read_misses(PERF_COUNT_HW_CACHE_DTLB)},
      {"page-faults", {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS}},
      {"task-clock", {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK}},
  };
  return all;
}

/// Counts for `thread` and for those that it starts later. Returns -1 on a failure.
int open_counter(Event event, int thread) {
  perf_event_attr attributes{.type = event.type, .size = sizeof(perf_event_attr), .config = event.config};
  attributes.inherit = attributes.exclude_kernel = attributes.exclude_hv = 1;
  return static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

}  // namespace

int available_processors() {
  cpu_set_t mask;
  const bool mask_fits = sched_getaffinity(0, sizeof mask, &mask) == 0;
  const int64_t count = mask_fits ? CPU_COUNT(&mask) : std::max<int64_t>(std::thread::hardware_concurrency(), 1);
  return static_cast<int>(std::min(count, cpu_quota().value_or(count)));
}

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

int64_t level2_cache_bytes() { return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0); }

bool is_main_thread() { return gettid() == getpid(); }

Stack stack_of_this_thread() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<uintptr_t>(lowest), bytes};
}

std::chrono::steady_clock::time_point coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::steady_clock::time_point(std::chrono::seconds(now.tv_sec) +
                                               std::chrono::nanoseconds(now.tv_nsec));
}

void prefer_huge_pages(std::byte* begin, int64_t bytes) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  madvise(begin, bytes / page * page, MADV_HUGEPAGE);
}

bool may_execute_memory() {
  void* const page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return true;  // Memory is short, which is for another error to say.
  const bool is_allowed = mprotect(page, 1, PROT_READ | PROT_EXEC) == 0 || errno == ENOMEM;
  munmap(page, 1);
  return is_allowed;
}

int64_t peak_resident_bytes() {
  // The peak that `getrusage` gives includes that of the program that started this one.
  std::ifstream status("/proc/self/status");
  int64_t kilobytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) continue;
  status >> kilobytes;
  return kilobytes << 10;
}

fs::path path_of(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

int open_unnamed_file(const fs::path& folder, unsigned permissions) {
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, permissions);
  if (descriptor < 0 || access(path_of(descriptor).c_str(), W_OK) == 0) return descriptor;
  close(descriptor);  // There is no /proc.
  return -1;
}

std::vector<std::string> event_names() {
  std::vector<std::string> names;
  for (const auto& [name, event] : events()) names.push_back(name);
  return names;
}

std::vector<int> open_event_counters(const std::string& event) {
  std::vector<int> opened;
  int problem = 0;
  std::error_code ignored;
  for (const auto& task : fs::directory_iterator("/proc/self/task", ignored)) {
    const int descriptor = open_counter(events().at(event), std::stoi(task.path().filename()));
    descriptor < 0 ? static_cast<void>(problem = errno) : opened.push_back(descriptor);
  }
  errno = problem;
  return opened;
}

}  // namespace relight::os
