#include "backends/codegen/jit/executable_memory.h"

#include <atomic>
#include <cstdio>

#include "ir/support/os.h"

namespace relight {

bool may_execute_generated_code() {
  const bool is_allowed = os::may_execute_memory();
  static std::atomic<bool> has_warned = false;
  if (!is_allowed && !has_warned.exchange(true))
    std::fputs("warning: this process may not make memory executable, so Relight runs models at level 1\n", stderr);
  return is_allowed;
}

}  // namespace relight
