#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

#include "ir/support/os.h"

namespace relight::testing {
namespace {

cpu_set_t allowed_processors() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof mask, &mask);
  return mask;
}

TEST(LeaveProcessor, KeepsTheAffinityMask) {
  const cpu_set_t before = allowed_processors();
  os::leave_processor();
  const cpu_set_t after = allowed_processors();
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST(LeaveProcessor, LeavesAPinnedThreadWhereItIs) {
  const std::jthread pinned([] {
    const int processor = os::current_processor();
    cpu_set_t one{};
    CPU_SET(processor, &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    os::leave_processor();
    EXPECT_EQ(os::current_processor(), processor);
    const cpu_set_t after = allowed_processors();
    EXPECT_TRUE(CPU_EQUAL(&one, &after));
  });
}

}  // namespace
}  // namespace relight::testing
