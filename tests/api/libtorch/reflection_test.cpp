// What a program can learn of a model's types, schemas and graphs.
#include <torch/csrc/jit/passes/freeze_module.h>
#include <torch/csrc/jit/passes/frozen_graph_optimizations.h>
#include <torch/csrc/jit/passes/inliner.h>

#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> kinds_in(torch::jit::Block* block) {
  std::vector<std::string> kinds;
  for (torch::jit::Node* node : block->nodes()) {
    kinds.emplace_back(node->kind().toQualString());
    for (torch::jit::Block* inner : node->blocks()) {
      for (const std::string& kind : kinds_in(inner)) kinds.push_back(kind);
    }
  }
  return kinds;
}

TEST(LibtorchTypes, AModuleNamesItsClassAndItsAttributes) {
  const torch::jit::Module module = net();
  const std::string& name = module.attr("layer").toModule().type()->name()->name();
  for (int i = 0; i < 1000; ++i) ASSERT_TRUE(c10::IValue(std::vector<int64_t>{i}).type()->cast<c10::ListType>());
  EXPECT_EQ(name, "Layer");
  EXPECT_EQ(module.type()->name()->qualifiedName(), "__torch__.Net");
  EXPECT_EQ(module.type()->name()->prefix(), "__torch__");
  EXPECT_EQ(module.type(), module.type());
  EXPECT_TRUE(module.type()->is_module());
  EXPECT_EQ(module.type()->numAttributes(), 5U);
  EXPECT_EQ(module.type()->getAttributeName(2), "calls");
  EXPECT_TRUE(module.type()->hasAttribute("names"));
  EXPECT_EQ(module.type()->getAttribute("names")->annotation_str(), "List[str]");
}

TEST(LibtorchTypes, ThoseWithoutPartsCompareAsPointers) {
  const torch::jit::Module module = module_of(R"(
def forward(self, x: Tensor, sizes: List[int], named: Dict[str, Tuple[float, bool]]) -> Tensor:
  return x)");
  const c10::FunctionSchema& schema = module.get_method("forward").function().getSchema();
  const auto type_of = [&](const char* name) {
    return schema.arguments()[schema.argumentIndexWithName(name).value_or(0)].type();
  };
  EXPECT_TRUE(type_of("x") == c10::TensorType::get());
  EXPECT_TRUE(c10::IValue(1.5).type() == c10::FloatType::get());
  EXPECT_FALSE(type_of("x")->cast<c10::ListType>());
  EXPECT_TRUE(type_of("sizes")->cast<c10::ListType>()->getElementType() == c10::IntType::get());
  const c10::DictTypePtr dict = type_of("named")->expect<c10::DictType>();
  EXPECT_TRUE(dict->getKeyType() == c10::StringType::get());
  EXPECT_TRUE(dict->getValueType()->expectRef<c10::TupleType>().elements()[1] == c10::BoolType::get());
  EXPECT_STREQ(c10::typeKindToString(dict->kind()), "DictType");
  EXPECT_THAT(module.get_method("forward").getArgumentNames(), ElementsAre("x", "sizes", "named"));
}

TEST(LibtorchTypes, ANamedTupleKnowsItsFields) {
  const auto type =
      c10::TupleType::createNamed(c10::QualifiedName("__torch__.Box"), std::vector<std::string>{"corner", "score"},
                                  std::vector<c10::TypePtr>{c10::TensorType::get(), c10::FloatType::get()});
  const auto box = c10::ivalue::Tuple::createNamed({torch::ones({2}), 0.5}, type);
  std::vector<std::string> fields;
  for (const c10::Argument& field : box->type()->schema()->arguments()) fields.push_back(field.name());
  EXPECT_THAT(fields, ElementsAre("corner", "score"));
  EXPECT_EQ(box->elements()[1].toDouble(), 0.5);
  EXPECT_FALSE(c10::ivalue::Tuple::create(1, 2)->type()->schema());
}

TEST(LibtorchGraphs, InliningACopyShowsTheOperatorsOfSubmodules) {
  torch::jit::Module module = net();
  const std::shared_ptr<torch::jit::Graph> graph = module.get_method("forward").graph()->copy();
  EXPECT_THAT(kinds_in(graph->block()), Contains("prim::CallMethod"));
  torch::jit::Inline(*graph);
  EXPECT_THAT(kinds_in(graph->block()), Not(Contains("prim::CallMethod")));
  EXPECT_THAT(kinds_in(graph->block()), Contains("aten::mul").Times(3));
  EXPECT_THAT(kinds_in(module.get_method("forward").graph()->block()), Contains("prim::CallMethod"));
  EXPECT_THAT(graph->toString(), HasSubstr("aten::mul("));
  EXPECT_THAT(module.forward({torch::ones({2})}).toTensor(), holds({2}, {2, 3}));
}

TEST(LibtorchGraphs, ValuesLeadToTheirNodesAndConstants) {
  const torch::jit::Module module = module_of(R"(
def forward(self, x: Tensor, flag: bool) -> Tensor:
  if flag:
    y = torch.softmax(x, 7)
  else:
    y = torch.relu(x)
  return y)");
  const auto inputs = module.get_method("forward").graph()->inputs();
  ASSERT_EQ(inputs.size(), 3U);
  EXPECT_THAT(inputs[1]->debugName(), testing::StartsWith("x"));
  EXPECT_EQ(inputs[2]->type()->kind(), c10::TypeKind::BoolType);

  torch::jit::Node* branch = module.get_method("forward").graph()->outputs()[0]->node();
  ASSERT_TRUE(branch->kind() == torch::jit::prim::If);
  EXPECT_EQ(branch->input(0), inputs[2]);
  EXPECT_FALSE(torch::jit::toIValue(branch->input(0)));
  torch::jit::Node* softmax = branch->blocks()[0]->outputs()[0]->node();
  EXPECT_TRUE(softmax->kind() == c10::Symbol::aten("softmax"));
  EXPECT_STREQ(softmax->kind().toUnqualString(), "softmax");
  EXPECT_EQ(softmax->maybeSchema()->arguments()[1].name(), "dim");
  EXPECT_EQ(softmax->input(1)->node()->i(torch::jit::attr::value), 7);
  EXPECT_EQ(softmax->input(1)->node()->kindOf(torch::jit::attr::value), torch::jit::AttributeKind::i);
  EXPECT_TRUE(torch::jit::toIValue(softmax->input(2)).value_or(0).isNone());
}

TEST(LibtorchGraphs, AFrozenOneMayBeOptimized) {
  torch::jit::Module module = net();
  module.eval();
  torch::jit::Module frozen = torch::jit::freeze_module(module, {});
  auto graph = frozen.get_method("forward").graph();
  OptimizeFrozenGraph(graph, true);
  EXPECT_THAT(frozen.forward({torch::ones({2})}).toTensor(), holds({2}, {2, 3}));
}

TEST(RelightGraphs, AnEditIsRefused) {
  const auto graph = net().get_method("forward").graph();
  EXPECT_THAT([&] { graph->insertConstant(1); }, fails_with("not edited"));
  torch::jit::Inline(*graph);  // The module has ended.
  EXPECT_THAT(kinds_in(graph->block()), Contains("aten::mul").Times(3));
}

TEST(LibtorchOutline, ItShowsWhatIsAskedFor) {
  const std::string brief = net().dump_to_str(false, false, false);
  EXPECT_THAT(brief,
              testing::StartsWith("module __torch__.Net {\n  parameters {\n  }\n  attributes {\n    total = ...\n"));
  EXPECT_THAT(brief, HasSubstr("\n    method accumulate {\n    }\n"));
  EXPECT_THAT(brief, HasSubstr("\n    module __torch__.Layer {\n      parameters {\n        weight = ...\n"));
  EXPECT_THAT(net().dump_to_str(true, true, false), testing::AllOf(HasSubstr("calls = 0"), HasSubstr("aten::dropout")));
}

}  // namespace
}  // namespace libtorch_test
