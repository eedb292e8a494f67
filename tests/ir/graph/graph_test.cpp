#include "ir/graph/parser.h"
#include "ir/graph/verifier.h"
#include "ir/match_schema.h"
#include "ir/printer.h"
#include "runtime/dispatch/dispatcher.h"
#include "tests/support/values.h"

namespace relight::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::shared_ptr<Graph> parse(const std::string& text) { return parse_graph(text, Dispatcher::instance()); }

TEST(Symbols, AreInternedWithTheirNamespace) {
  const Symbol add("aten::add");
  EXPECT_EQ(&add.str(), &Symbol::in("aten", "add").str());
  EXPECT_NE(add, Symbol("prim::add"));
  EXPECT_EQ(add.space(), "aten");
  EXPECT_EQ(add.name(), "add");
}

TEST(Attributes, OfEachKindSurvivePrintingAndParsing) {
  const auto key = [](std::string_view name) { return Symbol::in("attr", name); };
  const Tensor numbers = tensor("Float(2){0.1, -2}");
  const Graph graph;
  GraphBuilder(graph.block())
      .tuple({})
      ->node()
      ->i_(key("i"), -3)
      ->is_(key("is"), {1, 2})
      ->f_(key("f"), 2)
      ->fs_(key("fs"), {0.1})
      ->s_(key("s"), "a \"word\"\n")
      ->ss_(key("ss"), {"a", ""})
      ->t_(key("t"), numbers)
      ->ts_(key("ts"), {numbers})
      ->g_(key("g"), parse("graph(%x): return (%x)"))
      ->ty_(key("ty"), Type::of(TypeKind::Int))
      ->ival_(key("ival"), IValue::tuple({1, "b"}));

  const std::shared_ptr<Graph> copy = parse(to_string(graph));
  const JitNode& node = *copy->block().nodes().at(0);
  EXPECT_EQ(node.i(key("i")), -3);
  EXPECT_THAT(node.is(key("is")), ElementsAre(1, 2));
  EXPECT_EQ(node.f(key("f")), 2);
  EXPECT_THAT(node.fs(key("fs")), ElementsAre(0.1));
  EXPECT_EQ(node.s(key("s")), "a \"word\"\n");
  EXPECT_THAT(node.ss(key("ss")), ElementsAre("a", ""));
  EXPECT_TRUE(is_close(node.t(key("t")), numbers, 0));
  EXPECT_TRUE(is_close(node.ts(key("ts")).at(0), numbers, 0));
  EXPECT_EQ(node.g(key("g"))->inputs().size(), 1);
  EXPECT_TRUE(node.ty(key("ty"))->is(TypeKind::Int));
  EXPECT_TRUE(equal(node.ival(key("ival")), IValue::tuple({1, "b"})));
  EXPECT_THROW(node.i(key("f")), InternalError);
  EXPECT_THROW(node.i(key("absent")), InternalError);
}

const std::string loop_text = R"(graph(%x : Float(2, 3, strides=[1, 2]), %n : int, %names : Dict(str, int[]?)):
  %go : bool = prim::Constant[value=True]()
  %y : Tensor = prim::Loop(%n, %go, %x)
    block0(%i : int, %carried : Tensor):
      %next : Tensor = prim::If(%go)
        block0():
          %scaled : Tensor = aten::mul(%carried, %i)
          -> (%scaled)
        block1():
          -> (%carried)
      -> (%go, %next)
  return (%y)
)";

TEST(Text, ParsesAndPrintsBackUnchanged) {
  EXPECT_EQ(to_string(*parse(loop_text)), loop_text);
  EXPECT_EQ(to_string(*parse(loop_text)->clone()), loop_text);
}

TEST(Text, FaultsAreNamed) {
  for (const auto& [text, message] : {
           std::pair{"graph(): return (%x)", "%x is not defined"},
           {"graph(%x, %x): return (%x)", "%x is defined twice"},
           {"graph(%x): %y = aten::nothing(%x) return (%y)", "aten::nothing is not a known operator"},
           {"graph(%x : str): %y = aten::relu(%x) return (%y)", "no overload fits"},
           {"graph(%x): prim::If(%x) block0(): -> () block1(): -> () return ()", "the condition must be a bool"},
           {"graph(%x : bool): prim::If(%x) block0(): -> () return ()", "wrong number of blocks"},
           {"graph(%x, %c : bool): prim::If(%c) block0(): %y = aten::neg(%x) -> () block1(): -> () return (%y)",
            "an input is not in scope"},
       }) {
    EXPECT_THAT(error_of([&] { parse(text); }), HasSubstr(message));
  }
}

TEST(Text, ArgumentsConvertToWhatATypeVariableStandsFor) {
  for (const auto& [text, conversion] : {
           std::pair{"graph(%list : int[], %x): %y = aten::append(%list, %x) return ()", "aten::IntImplicit(%x)"},
           {"graph(%list : float[], %x : Scalar): %y = aten::append(%list, %x) return ()", "aten::Float(%x)"},
           {"graph(%list : Device[], %x : str): %y = aten::append(%list, %x) return ()", "aten::device(%x)"},
           {"graph(%list : int[], %x : (int, int)): %y = aten::add(%list, %x) return ()",
            "int[] = prim::ListConstruct"},
           {"graph(%list : int[][], %x : (int, int)): %y = aten::append(%list, %x) return ()",
            "int[] = prim::ListConstruct"},
       }) {
    EXPECT_THAT(to_string(*parse(text)), HasSubstr(conversion));
  }
}

TEST(Graphs, KeepUseListsAndTheVerifierSeesDisorder) {
  const std::shared_ptr<Graph> graph = parse("graph(%x): %a = aten::neg(%x) %b = aten::mul(%a, %a) return (%b)");
  const std::vector<JitNode*> nodes = graph->block().nodes();
  EXPECT_EQ(nodes[0]->output()->uses().size(), 2);

  nodes[1]->insert_before(nodes[0]);
  EXPECT_THROW(verify(*graph), InternalError);
  EXPECT_EQ(find_violation(*graph)->node, nodes[1]);

  nodes[0]->output()->replace_all_uses_with(graph->inputs()[0]);
  nodes[0]->destroy();
  EXPECT_EQ(graph->inputs()[0]->uses().size(), 2);
  EXPECT_FALSE(find_violation(*graph));
}

TEST(Graphs, KeepTheirOrderAsNodesMoveAndGo) {
  const std::shared_ptr<Graph> graph =
      parse("graph(%x): %a = aten::neg(%x) %b = aten::sin(%x) %c = aten::cos(%x) return (%x)");
  const Block& block = graph->block();
  const std::vector<JitNode*> nodes = block.nodes();

  nodes[2]->insert_before(nodes[0]);
  nodes[0]->destroy();
  EXPECT_THAT(block.nodes(), ElementsAre(nodes[2], nodes[1]));
  EXPECT_EQ(nodes[2]->previous(), block.param_node());
  EXPECT_EQ(nodes[1]->previous(), nodes[2]);
  EXPECT_EQ(nodes[1]->next(), block.return_node());
  EXPECT_EQ(block.param_node()->previous(), nullptr);
  EXPECT_EQ(block.return_node()->next(), nullptr);

  Graph other;
  EXPECT_THROW(nodes[1]->insert_before(other.block().return_node()), InternalError);
  EXPECT_THAT(block.nodes(), ElementsAre(nodes[2], nodes[1]));
}

TEST(Schemas, HoldDefaultsKeywordsAndAliases) {
  const std::string text = "test::op.out(Tensor self, int[2] size=1, *, str mode=\"a\", Tensor(a!) out) -> Tensor(a!)";
  const FunctionSchema schema = FunctionSchema::parse(text);
  EXPECT_EQ(schema.full_name(), "test::op.out");
  EXPECT_EQ(schema.arguments[1].fixed_length, 2);
  EXPECT_FALSE(schema.arguments[1].is_keyword_only);
  EXPECT_TRUE(schema.arguments[2].is_keyword_only);
  EXPECT_EQ(schema.arguments[2].default_value->to_str(), "a");
  EXPECT_TRUE(schema.arguments[3].is_written());
  EXPECT_EQ(schema.results[0].alias, schema.arguments[3].alias);
  EXPECT_THROW(FunctionSchema::parse("test::op(Tensor self"), Error);
}

TEST(Schemas, OfAllOperatorsPrintAsTextThatParsesBack) {
  for (const Operator& op : Dispatcher::instance().operators())
    EXPECT_EQ(to_string(FunctionSchema::parse(to_string(op.schema))), to_string(op.schema));
}

class Matching : public ::testing::Test {
 protected:
  std::optional<Match> match(const CallArguments& arguments) {
    return match_schema(builder, Dispatcher::instance(), std::array{&by_int, &by_tensor}, arguments, &why);
  }

  const FunctionSchema by_int = FunctionSchema::parse("test::op.int(Tensor self, int n, *, int step=7) -> Tensor");
  const FunctionSchema by_tensor = FunctionSchema::parse("test::op.Tensor(Tensor self, Tensor n) -> Tensor");
  Graph graph;
  GraphBuilder builder{graph.block()};
  Value* x = graph.block().add_input(Type::of(TypeKind::Tensor));
  Value* n = graph.block().add_input(Type::of(TypeKind::Int));
  std::string why;
};

TEST_F(Matching, PlacesKeywordsAndDefaults) {
  const Match found = match({{}, {{"n", n}, {"self", x}}}).value();
  EXPECT_EQ(found.schema, &by_int);
  EXPECT_THAT(found.inputs, ElementsAre(x, n, ::testing::_));
  EXPECT_EQ(constant_of(found.inputs[2])->to_int(), 7);
}

TEST_F(Matching, ConvertsOnlyIfNothingFitsExactly) {
  EXPECT_EQ(match({{x, x}}).value().schema, &by_tensor);
  const Match converted = match({{x, x}, {{"step", n}}}).value();
  EXPECT_EQ(converted.schema, &by_int);
  EXPECT_TRUE(converted.inputs[1]->type()->is(TypeKind::Int));
}

TEST_F(Matching, SaysWhyEachOverloadFailsAndEmitsNothing) {
  EXPECT_FALSE(match({{x, n, n}}));
  EXPECT_THAT(why, AllOf(HasSubstr("test::op.int"), HasSubstr("at most 2 positional"), HasSubstr("test::op.Tensor")));
  EXPECT_FALSE(match({{x}}));
  EXPECT_THAT(why, HasSubstr("'n' is missing"));
  EXPECT_FALSE(match({{x, n}, {{"stride", n}}}));
  EXPECT_THAT(why, HasSubstr("it has no argument 'stride'"));
  EXPECT_TRUE(graph.block().empty());
}

TEST(Geometries, RemapFindsTheSameElementsOrNothing) {
  const Geometry by_rows = Geometry::contiguous({4, 6});
  const Geometry by_columns = Geometry::dense({4, 6}, {1, 0});
  const Geometry window{{2, 3}, {6, 2}, 7};  // [1:3, 1::2]
  EXPECT_EQ(remap(window, by_rows, by_columns), (Geometry{{2, 3}, {1, 8}, 5}));
  EXPECT_EQ(remap(Geometry::contiguous({24}), by_rows, by_columns), std::nullopt);
}

}  // namespace
}  // namespace relight::testing
