#include "backends/codegen/jit/backlog.h"

#include <gtest/gtest.h>

#include <future>
#include <stdexcept>
#include <vector>

namespace relight {
namespace {

/// Keeps the backlogs' thread busy until it is opened.
class Gate {
 public:
  Gate() {
    backlog_.add(0, [this] {
      is_reached_.set_value();
      is_open_.get_future().wait();
    });
    is_reached_.get_future().wait();
  }

  void open() { is_open_.set_value(); }

 private:
  std::promise<void> is_reached_;
  std::promise<void> is_open_;
  Backlog backlog_;
};

TEST(Backlog, DoesTheMostUrgentJobFirstAndSurvivesAFailure) {
  Gate gate;
  const Backlog backlog;
  std::vector<int> order;
  std::promise<void> is_done;
  backlog.add(0, [&] { is_done.set_value(); });
  backlog.add(4, [] { throw std::runtime_error("no matter"); });
  for (const int urgency : {1, 3, 2}) backlog.add(urgency, [&, urgency] { order.push_back(urgency); });
  gate.open();
  is_done.get_future().wait();
  EXPECT_EQ(order, (std::vector{3, 2, 1}));
}

TEST(Backlog, DropsOnlyItsOwnJobs) {
  Gate gate;
  const Backlog kept;
  std::vector<int> done;
  kept.add(0, [&] { done.push_back(1); });
  Backlog().add(0, [&] { done.push_back(2); });
  Backlog::finish_after([&] { gate.open(); }, 2);
  EXPECT_EQ(done, std::vector{1});
}

TEST(Backlog, DelaysAJobUnlessItIsAwaited) {
  const Backlog backlog;
  bool is_late_done = false;
  std::promise<void> is_urgent_done;
  backlog.add(0, [&] { is_late_done = true; }, std::chrono::hours(1));
  backlog.add(1, [&] { is_urgent_done.set_value(); });
  is_urgent_done.get_future().wait();
  EXPECT_FALSE(is_late_done);
  Backlog::finish_after([] {}, 1);
  EXPECT_TRUE(is_late_done);
}

TEST(Backlog, IsAwaitedOnlyDuringTheAction) {
  const auto fail = [] {
    EXPECT_TRUE(Backlog::is_awaited());
    throw std::runtime_error("no matter");
  };
  EXPECT_THROW(Backlog::finish_after(fail, 1), std::runtime_error);
  EXPECT_FALSE(Backlog::is_awaited());
}

}  // namespace
}  // namespace relight
