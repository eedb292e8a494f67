#include "passes/lowering/overlap_chains.h"

#include "backends/cpu/cpu_target.h"
#include "passes/lowering/lower_region.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/fused_kernel.h"
#include "runtime/plan/observer.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

/// Two loops of small products, each after a large one. The second starts from `start`.
std::string two_chains(const std::string& start) {
  return fmt::format(R"(
def forward(self, x, w, v) -> Tensor:
  p = torch.matmul(x, w)
  a = torch.slice(p, 0, 0, 1)
  for i in range(20):
    a = torch.tanh(torch.add(torch.matmul(a, w), torch.select(p, 0, i)))
  q = torch.matmul(x, v)
  b = torch.slice({}, 0, 0, 1)
  for i in range(20):
    b = torch.tanh(torch.add(torch.matmul(b, v), torch.select(p, 0, i)))
    b = torch.add(b, torch.select(q, 0, i))
  return torch.matmul(torch.add(x, a), torch.mul(w, b)))",
                     start);
}

/// Counts the kernels that lowering puts in lanes.
class LaneCounter : public Observer {
 public:
  void on_capture(const Graph& region, Args /*references*/) override {
    Workspace workspace(2);
    const CpuTarget target(Machine::preferred(), workspace, CodeCache({}), false);
    const std::shared_ptr<Graph> lowered = region.clone();
    lower_region(*lowered, target);
    const JitNode* last_of_first_lane = nullptr;
    for (const JitNode* node : lowered->block().nodes()) {
      count += lane_of(*node) >= first_counted ? 1 : 0;
      if (lane_of(*node) == 0) last_of_first_lane = node;
    }
    // A buffer that was made between the lanes could get memory that the first still uses.
    if (last_of_first_lane) EXPECT_EQ(lane_of(*last_of_first_lane->next()), 1);
  }

  int64_t first_counted = 0;
  int count = 0;
};

int kernels_in_lanes(const std::string& source, int64_t first_counted = 0) {
  const Inputs inputs{
      {random_tensor({200, 64}, 1), random_tensor({64, 64}, 2) * 0.1, random_tensor({64, 64}, 3) * 0.1}};
  Session session = make_session(source);
  int count = 0;
  {
    LaneCounter counter;
    counter.first_counted = first_counted;
    session.forward(inputs);
    count = counter.count;
  }
  const Tensor expected = make_session(source, {}, {.opt_level = 0}).forward(inputs).to_tensor();
  for (int call = 0; call < 20; ++call) EXPECT_TRUE(is_close(session.forward(inputs).to_tensor(), expected, 1e-3));
  return count;
}

TEST(OverlapChains, IndependentChainsRunSideBySide) { EXPECT_GE(kernels_in_lanes(two_chains("q")), 40); }

TEST(OverlapChains, EachOfManyChainsGetsALane) {
  const std::string four_chains = R"(
def forward(self, x, w, v) -> Tensor:
  ends = annotate(List[Tensor], [])
  for k in range(4):
    p = torch.matmul(torch.add(x, k), v)
    a = torch.slice(p, 0, 0, 1)
    for i in range(20):
      a = torch.tanh(torch.add(torch.matmul(a, w), torch.select(p, 0, i)))
    _0 = torch.append(ends, a)
  return torch.matmul(x, torch.mul(w, torch.mul(torch.add(ends[0], ends[1]), torch.sub(ends[2], ends[3])))))";
  EXPECT_GE(kernels_in_lanes(four_chains, 3), 19);  // The last kernel joins the chains.
}

TEST(OverlapChains, AChainThatReadsTheOtherWaitsForIt) { EXPECT_EQ(kernels_in_lanes(two_chains("a")), 0); }

}  // namespace
}  // namespace relight::testing
