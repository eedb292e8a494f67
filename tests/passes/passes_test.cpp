// What FileCheck cannot test: analyses, passes that need a module, and that rules keep values.

#include "ir/graph/parser.h"
#include "ir/printer.h"
#include "passes/analysis/alias_analysis.h"
#include "passes/cleanup/simplify.h"
#include "passes/inference/inline_calls.h"
#include "passes/inference/optimize_for_inference.h"
#include "runtime/interpreter/interpreter.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

TEST(AliasAnalysis, FollowsViewsContainersAndBranches) {
  const std::shared_ptr<Graph> graph = parse_graph(R"(
graph(%x, %flag : bool, %index : int):
  %viewed = aten::exp(%x)
  %listed = aten::sin(%x)
  %private = aten::cos(%x)
  %returned = aten::neg(%private)
  %list : Tensor[] = prim::ListConstruct(%listed)
  %either = prim::If(%flag)
    block0():
      %view = aten::t(%viewed)
      -> (%view)
    block1():
      %item = aten::__getitem__(%list, %index)
      -> (%item)
  %same = aten::relu_(%either)
  %result = aten::t(%returned)
  return (%result))",
                                                   Dispatcher::instance());
  const AliasAnalysis aliases(*graph);
  std::vector<std::string> written;
  std::vector<std::string> escaping;
  for_each_node(graph->block(), [&](const JitNode* node) {
    if (aliases.may_be_written(node->output())) written.push_back(node->output()->name());
    if (aliases.may_escape(node->output())) escaping.push_back(node->output()->name());
  });
  EXPECT_THAT(written, UnorderedElementsAre("viewed", "listed", "list", "either", "view", "item", "same"));
  EXPECT_THAT(escaping, IsSupersetOf({"returned", "result"}));
  EXPECT_THAT(escaping, Not(::testing::Contains("private")));
}

TEST(Simplify, EachRuleFiresOnItsExampleAndKeepsTheResult) {
  const std::map<std::string, std::string> examples{
      {"double_transpose", "%a = aten::t(%x) %r = aten::t(%a)"},
      {"swap_back", "%a = aten::transpose(%x, %zero, %one) %r = aten::transpose(%a, %zero, %one)"},
      {"double_negation", "%a : Float(2, 3) = aten::neg(%x) %r : Float(2, 3) = aten::neg(%a)"},
      {"times_one", "%r : Float(2, 3) = aten::mul(%x, %one)"},
      {"over_one", "%r : Float(2, 3) = aten::div(%x, %one)"},
      {"plus_zero", "%r : Long(4) = aten::add(%k, %zero, %one)"},
      {"idle_dropout", "%r = aten::dropout(%x, %half, %no)"},
      {"idle_dropout_in_place", "%r = aten::dropout_(%x, %half, %no)"},
      {"idle_feature_dropout", "%r = aten::feature_dropout(%x, %half, %no)"},
      {"idle_feature_dropout_in_place", "%r = aten::feature_dropout_(%x, %half, %no)"},
      {"idle_alpha_dropout", "%r = aten::alpha_dropout(%x, %half, %no)"},
      {"idle_alpha_dropout_in_place", "%r = aten::alpha_dropout_(%x, %half, %no)"},
      {"idle_feature_alpha_dropout", "%r = aten::feature_alpha_dropout(%x, %half, %no)"},
      {"idle_feature_alpha_dropout_in_place", "%r = aten::feature_alpha_dropout_(%x, %half, %no)"},
      {"int_round_trip", "%a = prim::NumToTensor(%n) %r : int = aten::Int(%a)"},
      {"number_round_trip", "%a = prim::NumToTensor(%n) %r : Scalar = aten::ScalarImplicit(%a)"},
      {"length_of_sizes", "%a : int[] = aten::size(%x) %r : int = aten::len(%a)"},
      {"double_not", "%a : bool = aten::__not__(%flag) %r : bool = aten::__not__(%a)"},
      {"is_none", "%r : bool = aten::__is__(%x, %none)"},
      {"is_not_none", "%r : bool = aten::__isnot__(%x, %none)"},
      {"idle_cast", "%r = prim::unchecked_cast(%x)"},
      {"wait_for_fork", "%a : Future(Tensor) = prim::unchecked_cast(%x) %r = aten::wait(%a)"},
  };
  constexpr const char* frame = R"(
graph(%x : Float(2, 3), %k : Long(4), %n : int, %flag : bool):
  %zero : int = prim::Constant[value=0]()
  %one : int = prim::Constant[value=1]()
  %half : float = prim::Constant[value=0.5]()
  %no : bool = prim::Constant[value=False]()
  %none : NoneType = prim::Constant()
  %unit = prim::Constant[value=Double(){{1}}]()
  {}
  %result = aten::mul(%unit, %r)
  return (%result))";

  for (const Rule& rule : simplify_rules()) {
    SCOPED_TRACE(rule.name);
    ASSERT_TRUE(examples.contains(rule.name));
    const auto before = parse_graph(fmt::format(frame, examples.at(rule.name)), Dispatcher::instance());
    const auto after = before->clone();
    EXPECT_TRUE(rewrite(*after, {rule}));
    for (int seed = 0; seed < 4; ++seed) {
      const std::vector<IValue> inputs{random_tensor({2, 3}, seed), random_tensor({4}, seed, DType::Long, 100),
                                       seed - 1, seed % 2 == 0};
      EXPECT_TRUE(
          is_close(Interpreter().run(*after, inputs).to_tensor(), Interpreter().run(*before, inputs).to_tensor(), 0));
    }
  }
}

Module counter() {
  return make_module(R"(
def forward(self, x) -> Tensor:
  if self.training:
    _0 = torch.add_(self.weight, 1)
  return torch.mul((self).scaled(x, ), self.count)
def scaled(self, x) -> Tensor:
  return torch.div(x, self.weight)
def tick(self) -> NoneType:
  self.count = torch.add(self.count, 1)
  return None)",
                     {{"weight", tensor("Float(1){2}")}, {"count", 0}, {"training", false}});
}

TEST(InlineCalls, ReplacesACallByItsBodyOnce) {
  const Module module = counter();
  const std::shared_ptr<Graph> graph = module.type().method("forward").graph().clone();
  EXPECT_TRUE(inline_calls(*graph));
  EXPECT_THAT(to_string(*graph), AllOf(HasSubstr("aten::div"), Not(HasSubstr("prim::CallMethod"))));
  EXPECT_FALSE(inline_calls(*graph));
}

TEST(FreezeAttributes, LeavesWhatAKeptMethodAssigns) {
  const Module module = counter();
  const auto forward = [&](const std::vector<std::string>& other_methods) {
    return to_string(optimize_for_inference(module, other_methods).type().method("forward").graph());
  };
  EXPECT_THAT(forward({}), Not(HasSubstr("prim::GetAttr")));
  EXPECT_THAT(forward({"tick"}), HasSubstr("prim::GetAttr[name=\"count\"]"));
  // The write to the weight is on a branch that `training` rules out.
  EXPECT_THAT(forward({"tick"}), AllOf(HasSubstr("prim::Constant[value=Float(1){2}]"), Not(HasSubstr("aten::add_"))));
}

}  // namespace
}  // namespace relight::testing
