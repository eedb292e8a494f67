#include "api/inspect/counters.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "ir/support/error.h"
#include "ir/support/os.h"

namespace relight {
Counters::Counters(const std::vector<std::string>& names) {
  const std::vector<std::string> known = os::event_names();
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0)
      fail(ErrorKind::Usage, "there is no counter '{}'; there are {}", name, fmt::format("{}", fmt::join(known, ", ")));
  }
  for (const std::string& name : names) {
    std::vector<int> opened = os::open_event_counters(name);
    if (opened.empty()) {
      const bool is_refused = errno == EACCES || errno == EPERM;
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
