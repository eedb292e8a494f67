#include <algorithm>
#include <atomic>
#include <thread>

#include "ir/printer.h"
#include "runtime/keys/functionalize.h"
#include "runtime/plan/thread_pool.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Dispatch, TheHighestKeyWins) {
  using enum DispatchKey;
  constexpr DispatchKeySet keys{CPU, Functionalize, Capture};
  EXPECT_EQ(keys.highest(), Functionalize);
  EXPECT_EQ((keys - DispatchKeySet{Functionalize}).highest(), Capture);
  EXPECT_EQ(DispatchKeySet().highest(), Undefined);
}

TEST(Dispatch, AnOperandWithoutDataGivesOnlyTheResultsType) {
  const Tensor result = Tensor::meta(DType::Long, Dims{2, 1}) * random_tensor({3});
  EXPECT_FALSE(result.has_data());
  EXPECT_EQ(to_string(result), "Float(2, 3)");
}

TEST(Functionalize, TurnsAWriteThroughAViewIntoANewVersion) {
  const Graph graph;
  {
    Capture capture(graph.block());
    const Tensor x = capture.bind(graph.block().add_input(Type::tensor(DType::Float, Geometry::contiguous({2, 3}))));
    const Functionalizer functionalizer(capture);
    const Tensor row = call<"aten::select.int">(x, 0, 1);
    EXPECT_FALSE(functionalizer.is_written(x));
    call<"aten::relu_">(row);
    EXPECT_TRUE(functionalizer.is_written(x));
    graph.block().add_output(capture.value_of(functionalizer.newest(x)));
  }
  EXPECT_TRUE(LocalKeys::current().empty());
  EXPECT_TRUE(graph.outputs()[0]->node()->is_a(prim::overwrite));
  EXPECT_THAT(to_string(graph), AllOf(HasSubstr("aten::relu("), Not(HasSubstr("aten::relu_"))));
}

TEST(Regions, ABranchOnSizesIsPartOfOnePlan) {
  Session session = make_session(R"(
def forward(self, x) -> Tensor:
  y = torch.neg(x)
  if torch.gt(torch.size(y, 0), 1):
    y = torch.mul(y, 2)
  return torch.add(y, 1))");
  EXPECT_TRUE(is_close(session.forward({{tensor("Float(2){1, 2}")}}).to_tensor(), "Float(2){-1, -3}"));
  EXPECT_EQ(session.model()->statistics().plans, 1);
  EXPECT_TRUE(is_close(session.forward({{tensor("Float(1){1}")}}).to_tensor(), "Float(1){0}"));
}

TEST(Regions, EndAtABranchOnData) {
  Session session = make_session(R"(
def forward(self, x) -> Tensor:
  y = torch.neg(x)
  if bool(torch.gt(torch.sum(y), 0)):
    y = torch.mul(y, 2)
  return torch.add(y, 1))");
  for (const auto& [input, result] : {std::pair{"Float(1){3}", "Float(1){-2}"}, {"Float(1){-3}", "Float(1){7}"}}) {
    const StepCounts steps([&] { EXPECT_TRUE(is_close(session.forward({{tensor(input)}}).to_tensor(), result)); });
    EXPECT_GE(steps.compiled, 2);
  }
}

TEST(Regions, StopBeingPlannedOnAStepCounter) {
  Session session = make_session(R"(
def forward(self, x) -> Tensor:
  self.step = torch.add(self.step, 1)
  return torch.add(torch.relu(x), self.step))",
                                 {{"step", 0}});
  const Tensor x = tensor("Long(2){-1, 1}");
  int step = 0;
  const auto run = [&] {
    for (int i = 0; i < 50; ++i)
      EXPECT_TRUE(is_close(session.forward({{x}}).to_tensor(), tensor("Long(2){0, 1}") + ++step));
  };
  run();
  const int64_t plans = session.model()->statistics().plans;
  run();
  EXPECT_EQ(session.model()->statistics().plans, plans);
}

void expect_each_task_runs_once(int64_t count, int64_t grain) {
  constexpr int threads = 3;
  std::vector<std::atomic<int>> runs(count);
  Workers(threads).run(count, grain, [&](int64_t begin, int64_t end, int thread) {
    EXPECT_LT(thread, threads);
    for (int64_t task = begin; task < end; ++task) ++runs[task];
  });
  EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), count);
}

TEST(Workers, RunEachTaskOnceEvenForCallersThatCompete) {
  const auto run_loops = [] {
    for (const int64_t count : {0, 1, 2, 7, 1000}) {
      for (const int64_t grain : {1, 3, 2000}) expect_each_task_runs_once(count, grain);
    }
  };
  run_loops();
  const std::jthread rival(run_loops);
  run_loops();
}

}  // namespace
}  // namespace relight::testing
