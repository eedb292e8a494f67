// Plants wrong passes and kernels, and expects them to be named.

#include "api/verify/verify.h"

#include "api/verify/check_lowering.h"
#include "backends/cpu/cpu_target.h"
#include "ir/graph/parser.h"
#include "passes/calls.h"
#include "passes/lowering/lower_region.h"
#include "runtime/plan/fused_kernel.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

bool tanh_to_sigmoid(Graph& graph) {
  bool has_changed = false;
  for_each_node(graph.block(), [&](JitNode* node) {
    if (!calls(*node, "aten::tanh")) return;
    Value* wrong = emit_operator(GraphBuilder(node), "aten::sigmoid", {{node->input()}});
    wrong->set_type(node->output()->type());
    replace_node(*node, {wrong});
    has_changed = true;
  });
  return has_changed;
}

bool drop_assignments(Graph& graph) {
  for_each_node(graph.block(), [](JitNode* node) {
    if (node->is_a(prim::set_attr)) node->destroy();
  });
  return true;
}

std::optional<Mismatch> verify_with(const std::function<void(Pipeline&)>& edit, int level = 2) {
  const auto load = [](const Options& options) {
    return make_session(R"(
def forward(self, x) -> Tensor:
  y = torch.mul(torch.linear(x, self.weight), 3)
  for _0 in range(torch.size(x, 0)):
    y = torch.tanh(torch.add(y, self.calls))
  self.calls = torch.add(self.calls, 1)
  return torch.neg(torch.exp(y)))",
                        {{"weight", random_tensor({3, 4})}, {"calls", 0}}, options)
        .model();
  };
  return verify({load, {.opt_level = level, .edit_pipeline = edit}, {"forward"}, {{random_tensor({2, 4})}}});
}

TEST(Verify, AcceptsTheRealPipelines) {
  EXPECT_FALSE(verify_with(nullptr, 1));
  EXPECT_FALSE(verify_with(nullptr, 2));
}

TEST(Verify, NamesAPlantedPassAndItsNode) {
  for (const int level : {1, 2}) {
    const std::optional<Mismatch> mismatch = verify_with(
        [](Pipeline& pipeline) {
          pipeline[0].group.insert(pipeline[0].group.begin() + 3, {"planted", tanh_to_sigmoid});
        },
        level);
    ASSERT_TRUE(mismatch);
    EXPECT_THAT(mismatch->difference, StartsWith("result: 6 of 6 elements differ; at [0, 0]"));
    EXPECT_EQ(mismatch->fault.pass, "planted");
    EXPECT_THAT(mismatch->fault.node,
                AllOf(StartsWith("aten::sigmoid at test.py:8"), HasSubstr("replaced aten::tanh")));
  }
}

TEST(Verify, SeesLostStateInTheSecondCall) {
  const std::optional<Mismatch> mismatch =
      verify_with([](Pipeline& pipeline) { pipeline.emplace_back("planted", drop_assignments); });
  ASSERT_TRUE(mismatch);
  EXPECT_THAT(mismatch->difference, StartsWith("in the second call, result"));
  EXPECT_EQ(mismatch->fault.pass, "planted");
}

/// Generates the code of a kernel with tanh as if it had sigmoid.
struct WrongTarget : HostTarget {
  explicit WrongTarget(HostTarget& real) : real(real) {}

  std::optional<IValue> lower(const Operator& op, Args args) const override { return real.lower(op, args); }
  bool can_compile(const JitNode& node) const override { return real.can_compile(node); }
  std::optional<Dims> required_order(const JitNode& node, size_t input, const Geometry& geometry) const override {
    return real.required_order(node, input, geometry);
  }
  int64_t cache_bytes() const override { return real.cache_bytes(); }
  std::vector<KernelCall> compile(std::span<const JitNode* const> kernels) override {
    for (const JitNode* kernel : kernels) tanh_to_sigmoid(*kernel->g(attr::body));
    return real.compile(kernels);
  }
  KernelCall compile(const JitNode& kernel, size_t algorithm) override { return real.compile(kernel, algorithm); }

  HostTarget& real;
};

class CheckLowering : public ::testing::Test {
 protected:
  std::optional<Fault> check(const Pipeline& pipeline, HostTarget& backend) {
    const std::shared_ptr<Graph> region = parse_graph(R"(
graph(%x : Float(4, 4)):
  %a : Float(4, 4) = aten::exp(%x)
  %b : Float(4, 4) = aten::mm(%a, %x)
  %c : Float(4, 4) = aten::tanh(%b)
  %d : Float(4, 4) = aten::mm(%c, %x)
  return (%d))",
                                                      Dispatcher::instance(), "region.ir");
    for (JitNode* node : region->block().nodes())
      node->location.scope = std::make_shared<Scope>(Scope{node->kind().str()});
    return check_lowering(*region, std::array{random_tensor({4, 4})}, pipeline, backend, workspace);
  }

  Workspace workspace{1};
  CpuTarget target{Machine::preferred(), workspace, CodeCache("")};
};

TEST_F(CheckLowering, NamesAPlantedPassAndItsNode) {
  Pipeline pipeline = lowering_pipeline(target);
  EXPECT_FALSE(check(pipeline, target));
  pipeline.insert(pipeline.begin() + 1, {"planted", tanh_to_sigmoid});
  const std::optional<Fault> fault = check(pipeline, target);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->pass, "planted");
  EXPECT_THAT(fault->node, StartsWith("aten::sigmoid at region.ir:5"));
}

TEST_F(CheckLowering, NamesAKernelWithWrongCode) {
  WrongTarget wrong(target);
  const std::optional<Fault> fault = check(lowering_pipeline(target), wrong);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->pass, "generate_code");
  EXPECT_THAT(fault->node, StartsWith("prim::Kernel at region.ir:5"));
}

}  // namespace
}  // namespace relight::testing
