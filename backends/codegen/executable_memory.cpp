#include "backends/codegen/executable_memory.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

namespace relight {

bool may_execute_generated_code() {
  void* const page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return true;  // Memory is short, which is for another error to say.
  const bool is_allowed = mprotect(page, 1, PROT_READ | PROT_EXEC) == 0 || errno == ENOMEM;
  munmap(page, 1);
  static std::atomic<bool> has_warned = false;
  if (!is_allowed && !has_warned.exchange(true))
    std::fputs("warning: this process may not make memory executable, so Relight runs models at level 1\n", stderr);
  return is_allowed;
}

}  // namespace relight
