#include "api/inspect/counters.h"

#include <fmt/format.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "ir/support/error.h"

namespace relight {
namespace {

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

/// Counts for `thread` and for those that it starts later. Negative on a failure.
int open_counter(Event event, int thread) {
  perf_event_attr attributes{.type = event.type, .size = sizeof(perf_event_attr), .config = event.config};
  attributes.inherit = attributes.exclude_kernel = attributes.exclude_hv = 1;
  return static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
}

}  // namespace

std::vector<std::string> Counters::known_names() {
  std::vector<std::string> names;
  for (const auto& [name, event] : events()) names.push_back(name);
  return names;
}

Counters::Counters(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!events().contains(name))
      fail(ErrorKind::Usage, "there is no counter '{}'; there are {}", name,
           fmt::format("{}", fmt::join(known_names(), ", ")));
  }
  for (const std::string& name : names) {
    std::vector<int> opened;
    int problem = 0;
    std::error_code ignored;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
      const int descriptor = open_counter(events().at(name), std::stoi(task.path().filename()));
      descriptor < 0 ? static_cast<void>(problem = errno) : opened.push_back(descriptor);
    }
    if (opened.empty()) {
      const bool is_refused = problem == EACCES || problem == EPERM;
      notes_.push_back(fmt::format("{} is not counted: {}", name,
                                   is_refused ? "the system does not allow it (see kernel.perf_event_paranoid)"
                                              : "this machine does not offer it"));
      continue;
    }
    names_.push_back(name);
    descriptors_.push_back(std::move(opened));
  }
}

Counters::~Counters() {
  for (const std::vector<int>& counter : descriptors_) {
    for (const int descriptor : counter) close(descriptor);
  }
}

int64_t Counters::read(size_t index) const {
  int64_t total = 0;
  for (const int descriptor : descriptors_[index]) {
    int64_t count = 0;
    total += ::read(descriptor, &count, sizeof count) == sizeof count ? count : 0;
  }
  return total;
}

}  // namespace relight
