#include "ir/match_schema.h"
#include "ir/schema/bind_call.h"
#include "runtime/dispatch/dispatcher.h"
#include "tests/support/values.h"

namespace relight::testing {
namespace {

using ::testing::HasSubstr;

FunctionSchema schema(const char* text) { return FunctionSchema::parse(text); }

TEST(Schemas, PrintInOneForm) {
  for (const char* text : {
           "lab::f(...) -> ...",
           "lab::f(float? a=1, float? b=1.0) -> ()",
           "lab::f(Await(t) a, RRef(Tensor) b) -> t(*)?",
           "lab::f.x(Tensor?[]? a=None, Dict(str, t)(a!) b) -> ((str, t)[])",
           R"(lab::f(str chars=" \012\"\\") -> (Tensor values, Tensor indices))",
       }) {
    EXPECT_EQ(to_string(schema(text)), text);
  }
  EXPECT_EQ(to_string(schema(R"(lab::f( int[2] a=1,int b = Mean,ScalarType c=long, str d='\t' )->Tensor)")),
            R"(lab::f(int[2] a=[1, 1], int b=1, ScalarType c=4, str d="\011") -> Tensor)");
  EXPECT_THROW(schema("lab::f(int[-1] a=1) -> ()"), Error);
}

TEST(Schemas, AreEqualIfTheySayTheSame) {
  const FunctionSchema original = schema("lab::f.a(Tensor(a) x, int n=1) -> Tensor(a)");
  EXPECT_EQ(original, schema("lab::f.a(Tensor(a) x, SymInt n=1) -> Tensor(a)"));
  for (const char* other : {
           "lab::f(Tensor(a) x, int n=1) -> Tensor(a)",
           "lab::f.a(Tensor(a!) x, int n=1) -> Tensor(a)",
           "lab::f.a(Tensor(a) y, int n=1) -> Tensor(a)",
           "lab::f.a(Tensor(a) x, int n=2) -> Tensor(a)",
           "lab::f.a(Tensor(a) x, int n) -> Tensor(a)",
           "lab::f.a(Tensor(a) x, *, int n=1) -> Tensor(a)",
           "lab::f.a(Tensor(a) x, int? n=1) -> Tensor(a)",
           "lab::f.a(Tensor(a) x, int n=1) -> Tensor",
       }) {
    EXPECT_NE(original, schema(other)) << other;
  }
}

TEST(Schemas, BindValuesAndNameWhatIsWrong) {
  const FunctionSchema f = schema("lab::f(float a, int[2] b=1, *, bool c=False) -> ()");
  const auto bind = [&](const std::vector<IValue>& positional, const Keywords& keywords) {
    std::string text;
    const std::string error = error_of([&] { text = to_string(IValue::tuple(bind_call(f, positional, keywords))); });
    return text + error;
  };
  EXPECT_EQ(bind({1}, {}), "(1.0, [1, 1], False)");
  EXPECT_EQ(bind({}, {{"c", true}, {"b", 3}, {"a", 0.5}}), "(0.5, [3, 3], True)");
  EXPECT_THAT(bind({1}, {{"d", 1}}), HasSubstr("there is no argument 'd'"));
  EXPECT_THAT(bind({1}, {{"a", 1}}), HasSubstr("'a' is given twice"));
  EXPECT_THAT(bind({}, {}), HasSubstr("'a' is missing"));
  EXPECT_THAT(bind({"text"}, {}), HasSubstr("'a' must be float, but is str"));
  EXPECT_THAT(bind({1, 2, true}, {}), HasSubstr("at most 2 positional arguments, but got 3"));
}

TEST(Schemas, OnTheBlockListAreNeverMatched) {
  const FunctionSchema by_dtype = schema("aten::view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)");
  const FunctionSchema by_int = schema("aten::view.int(Tensor(a) self, int size) -> Tensor(a)");
  const Graph graph;
  const GraphBuilder builder(graph.block());
  const CallArguments arguments{{graph.block().add_input(Type::of(TypeKind::Tensor)), builder.constant(1)}};
  EXPECT_EQ(match_schema(builder, Dispatcher::instance(), std::array{&by_dtype, &by_int}, arguments).value().schema,
            &by_int);
}

}  // namespace
}  // namespace relight::testing
