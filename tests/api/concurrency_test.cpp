#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "ir/budget.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int thread_count = 8;
constexpr int shapes_per_model = 96;

/// A model, and the sizes of its input for the shape with a given number.
struct Subject {
  Session load(int level) const { return make_session(methods, attributes, {.opt_level = level, .threads = 2}); }

  std::string methods;
  Attributes attributes;
  Dims (*sizes)(int64_t shape);
};

std::vector<Subject> subjects() {
  return {
      {R"(
def forward(self, x) -> Tensor:
  return torch.softmax(torch.linear(x, self.weight), -1))",
       {{"weight", random_tensor({32, 16})}},
       [](int64_t shape) { return Dims{2 + (8 * shape), 16}; }},
      {R"(
def forward(self, x) -> Tensor:
  return torch.relu(torch.conv2d(x, self.weight, None, [1, 1], [1, 1])))",
       {{"weight", random_tensor({4, 3, 3, 3})}},
       [](int64_t shape) { return Dims{1, 3, 4 + (shape / 8), 4 + (shape % 8)}; }},
      // It has state, so calls take turns. One that came between another's two writes would change its result.
      {R"(
def forward(self, x) -> Tensor:
  _0 = torch.add_(self.total, 1)
  y = torch.mul(x, self.total)
  _1 = torch.sub_(self.total, 1)
  return y)",
       {{"total", tensor("Float(1){2}")}},
       [](int64_t shape) { return Dims{2 + shape}; }},
      // The long list pins the size. Each plan then holds half a megabyte of known integers, so that plans are evicted
      // while others run them.
      {R"(
def forward(self, x) -> Tensor:
  first = torch.add(torch.max(torch.tensor(torch.mul([torch.numel(x)], 100))), torch.argmax(x))
  return torch.sum(torch.add(torch.arange(torch.add(torch.numel(x), 65000)), first)))",
       {},
       [](int64_t shape) { return Dims{2 + shape}; }},
  };
}

int64_t resident_bytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

/// Threads that call shared sessions on changing shapes, and now and then clone one or load it anew.
class Crowd {
 public:
  Crowd() {
    for (const Subject& subject : subjects_) {
      Session reference = subject.load(0);
      for (int shape = 0; shape < shapes_per_model; ++shape) {
        const Tensor x = random_tensor(subject.sizes(shape), shape);
        cases_.push_back({sessions_.size(), x, reference.forward({{x}}).to_tensor()});
      }
      sessions_.push_back(std::make_unique<Session>(subject.load(2)));
    }
  }

  /// Each thread makes at least `calls` calls, and goes on until `end`.
  void run(int calls, Clock::time_point end = {}) {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < thread_count; ++thread) {
      threads.emplace_back([&, random = std::mt19937(seed_++)]() mutable {
        for (int call = 0; call < calls || Clock::now() < end; ++call) act(random);
      });
    }
  }

  int64_t plans(size_t subject) const { return sessions_[subject]->model()->statistics().plans; }

 private:
  struct Case {
    size_t subject;
    Tensor input;
    Tensor expected;
  };

  void act(std::mt19937& random) {
    const auto& [subject, input, expected] = cases_[random() % cases_.size()];
    Session& shared = *sessions_[subject];
    const auto choice = random() % 100;
    std::optional<Session> own;
    if (choice == 0) own.emplace(subjects_[subject].load(2));
    if (choice > 90) own.emplace(shared);
    EXPECT_TRUE(is_close((own ? *own : shared).forward({{input}}).to_tensor(), expected, 1e-4));
  }

  std::vector<Subject> subjects_ = subjects();
  std::vector<Case> cases_;
  std::vector<std::unique_ptr<Session>> sessions_;
  unsigned seed_ = 0;
};

TEST(Concurrency, ThreadsCallLoadAndEvictAtOnce) {
  Crowd crowd;
  crowd.run(150);
  EXPECT_GT(crowd.plans(3), shapes_per_model);
}

/// `tests/stress/soak` runs this.
TEST(Concurrency, DISABLED_MemoryStaysFlat) {
  const char* const setting = std::getenv("SOAK_SECONDS");
  const std::chrono::seconds half(setting ? std::stoi(setting) / 2 : 300);
  Crowd crowd;
  crowd.run(500, Clock::now() + half);
  const int64_t warm = resident_bytes();
  crowd.run(0, Clock::now() + half);
  fmt::print("resident: {} MB halfway, {} MB at the end\n", warm >> 20, resident_bytes() >> 20);
  EXPECT_LT(resident_bytes(), warm + (warm / 10));
}

TEST(Concurrency, OneBudgetCancelsAllThreadsThatShareIt) {
  Session session = make_session(R"(
def forward(self, x, n: int) -> Tensor:
  for i in range(n):
    x = torch.neg(x)
  return x)");
  const Tensor x = tensor("Float(2){1, 2}");
  Budget budget({.bytes = 1 << 26});
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < thread_count; ++thread) {
    threads.emplace_back([&] {
      const BudgetScope scope(&budget);
      EXPECT_THAT(error_of([&] { session.forward({{x, INT64_MAX}}); }), ::testing::HasSubstr("cancelled"));
    });
  }
  EXPECT_TRUE(is_close(session.forward({{x, 3}}).to_tensor(), "Float(2){-1, -2}"));
  budget.cancel();
}

}  // namespace
}  // namespace relight::testing
