// The memory and the threads that plans share.

#include "runtime/fallback/shared_work.h"
#include "runtime/plan/workspace.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

constexpr int64_t small = 1 << 20;
constexpr int64_t large = 64 << 20;

TEST(Arenas, AreKeptWhileLargeCallsRecur) {
  Workspace workspace(1);
  for (int call = 0; call < 1000; ++call)
    EXPECT_GE(Workspace::Arena(workspace, call % 100 == 0 ? large : small).bytes(), large);
}

TEST(Arenas, AreFreedWhenOnlySmallCallsFollow) {
  Workspace workspace(1);
  {
    const Workspace::Arena first(workspace, large);
    const Workspace::Arena second(workspace, large);
  }
  for (int call = 0; call < 300; ++call) EXPECT_GE(Workspace::Arena(workspace, small).bytes(), small);
  const Workspace::Arena first(workspace, small);
  const Workspace::Arena second(workspace, small);
  EXPECT_LT(first.bytes() + second.bytes(), large);
}

TEST(SharedWork, ThrowsTheErrorOfTheEarliestRange) {
  const ThreadLoan backward([](int64_t count, int64_t /*grain*/, const RangeWork& work) {
    for (int64_t item = count - 1; item >= 0; --item) work(item, item + 1);
  });
  const auto work = [](int64_t begin, int64_t /*end*/) { check(begin % 4 != 3, "item {} is bad", begin); };
  EXPECT_EQ(error_of([&] { share_work(20, 100'000, work); }), "item 3 is bad");
}

TEST(SharedWork, GivesTheResultsOfOneThread) {
  const std::string source = R"(
def forward(self, x) -> Tensor:
  values, positions = torch.sort(torch.flatten(x, 1), -1, True)
  return torch.cat([values, torch.to(positions, 6), torch.flatten(torch.linalg_inv(x), 1)], 1))";
  const Inputs inputs{{random_tensor({300, 9, 9})}};
  EXPECT_TRUE(is_close(make_session(source, {}, {.threads = 3}).forward(inputs).to_tensor(),
                       make_session(source, {}, {.opt_level = 0}).forward(inputs).to_tensor(), 0));
}

}  // namespace
}  // namespace relight::testing
