#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>
#include <thread>

#include "ir/support/memory_file.h"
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

constexpr int all_seals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
/// `MADV_COLLAPSE`, since Linux 6.1. Unlike `MADV_HUGEPAGE`, it serves shared memory under the usual settings.
constexpr int collapse_advice = 25;

bool has_huge_pages() {
  std::string modes;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
  return !modes.empty() && modes.find("[never]") == std::string::npos;
}

/// A private mapping of a part of a file, which starts at a huge page.
class Mapping {
 public:
  Mapping(int descriptor, int64_t offset, size_t bytes) : bytes_(bytes) {
    auto* const room =
        static_cast<std::byte*>(mmap(nullptr, bytes + huge_page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (room == MAP_FAILED) return;
    const size_t before = -reinterpret_cast<uintptr_t>(room) % huge_page_bytes;
    first_ = room + before;
    munmap(room, before);
    munmap(first_ + bytes, huge_page_bytes - before);
    is_mapped_ = mmap(first_, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, descriptor, offset) == first_;
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (first_) munmap(first_, bytes_);
  }

  /// Returns false if memory of this size would otherwise have huge pages, and this does not.
  bool take_huge_pages() const {
    static const bool is_expected = has_huge_pages();
    const size_t whole = bytes_ / huge_page_bytes * huge_page_bytes;
    if (!is_mapped_ || !is_expected || whole == 0) return is_mapped_;
    for (int attempts = 3; attempts > 0; --attempts) {
      if (madvise(first_, whole, collapse_advice) == 0) return true;
      if (errno != EAGAIN) break;
    }
    return false;
  }

  bool equals(const std::byte* other) const { return std::memcmp(first_, other, bytes_) == 0; }

  /// Other threads see either the old pages or these.
  bool move_to(std::byte* place) {
    if (mremap(first_, bytes_, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, place) != place) return false;
    first_ = nullptr;
    return true;
  }

 private:
  std::byte* first_ = nullptr;
  size_t bytes_;
  bool is_mapped_ = false;
};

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

int current_processor() { return sched_getcpu(); }

void leave_processor() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(current_processor(), &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

int64_t level2_cache_bytes() {
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
  int64_t kilobytes = 0;  // On Arm only the kernel knows. It lists the two caches of the first level before this one.
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kilobytes;
  return kilobytes << 10;
}

ArmFeatures arm_features() {
#ifdef __aarch64__
  return {.dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0,
          .bf16 = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0,
          .sve_bits = 8 * (std::max(prctl(PR_SVE_GET_VL), 0) & PR_SVE_VL_LEN_MASK)};
#else
  return {};
#endif
}

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }  // glibc 2.28 has no gettid.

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
  madvise(begin, bytes / page_bytes() * page_bytes(), MADV_HUGEPAGE);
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

bool may_write_file_of(int64_t bytes) {
  rlimit most{};
  return getrlimit(RLIMIT_FSIZE, &most) == 0 && std::cmp_less_equal(bytes, most.rlim_cur);
}

fs::path path_of(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

int open_unnamed_file(const fs::path& folder, unsigned permissions) {
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, permissions);
  if (descriptor < 0 || access(path_of(descriptor).c_str(), W_OK) == 0) return descriptor;
  close(descriptor);  // There is no /proc.
  return -1;
}

int64_t page_bytes() { return sysconf(_SC_PAGESIZE); }

std::optional<MemoryFile> MemoryFile::create(const std::string& name) {
  MemoryFile file(memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  return fchmod(file.descriptor_, S_IRUSR) == 0 ? std::optional(std::move(file)) : std::nullopt;
}

std::optional<MemoryFile> MemoryFile::open_sealed(const fs::path& path, const std::string& name) {
  // The number of a process or of a descriptor may have passed to a device or a pipe, which must not be opened.
  const MemoryFile place(open(path.c_str(), O_PATH | O_CLOEXEC));
  std::error_code ignored;
  if (fs::read_symlink(path_of(place.descriptor_), ignored) != "/memfd:" + name + " (deleted)") return std::nullopt;
  MemoryFile file(open(path_of(place.descriptor_).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  const bool is_own = fstat(file.descriptor_, &status) == 0 && status.st_uid == geteuid();
  const int seals = fcntl(file.descriptor_, F_GET_SEALS);
  return is_own && seals >= 0 && (seals & all_seals) == all_seals ? std::optional(std::move(file)) : std::nullopt;
}

MemoryFile::~MemoryFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

fs::path MemoryFile::path() const {
  return fs::path("/proc") / std::to_string(getpid()) / "fd" / std::to_string(descriptor_);
}

bool MemoryFile::write(int64_t offset, std::span<const std::byte> pages) const {
  const int64_t end = offset + std::ssize(pages);
  if (!may_write_file_of(end)) return false;
  // Huge pages are made while there is next to nothing to move into them, but each must have a byte.
  for (int64_t last = offset + huge_page_bytes - 1; last < end; last += huge_page_bytes) {
    if (pwrite(descriptor_, "", 1, last) != 1) return false;
  }
  if (!Mapping(descriptor_, offset, pages.size()).take_huge_pages()) return false;
  while (!pages.empty()) {
    const ssize_t count = pwrite(descriptor_, pages.data(), pages.size(), end - std::ssize(pages));
    if (count <= 0) return false;
    pages = pages.subspan(count);
  }
  return true;
}

bool MemoryFile::seal() const { return fcntl(descriptor_, F_ADD_SEALS, all_seals) == 0; }

bool MemoryFile::map_over_equal(std::span<std::byte> pages, int64_t offset) const {
  if (lseek(descriptor_, 0, SEEK_END) < offset + std::ssize(pages)) return false;  // Else SIGBUS.
  Mapping mapping(descriptor_, offset, pages.size());
  return mapping.take_huge_pages() && mapping.equals(pages.data()) && mapping.move_to(pages.data());
}

bool map_fresh(std::span<std::byte> pages) {
  return mmap(pages.data(), pages.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
         pages.data();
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
