#include <array>
#include <thread>

#include "tests/api/c/support.h"

namespace c_api {
namespace {

using namespace std::string_literals;

constexpr const char* stateless = R"(
class Span(NamedTuple):
  low : Tensor
  high : int
class Colour(Enum):
  RED = "red"
class Box:
  content : int
  def __init__(self: __torch__.Box, content: int) -> NoneType:
    self.content = content
    return None
class Net(Module):
  def forward(self, x: Tensor, scale: float=2., shift: int=0) -> Tensor:
    return torch.add(torch.mul(x, scale), shift)
  def echo(self, value: Any) -> Any:
    return value
  def nested(self, rows: List[Tuple[str, Optional[Tensor]]]) -> Dict[str, List[int]]:
    sizes = annotate(Dict[str, List[int]], {})
    for i in range(torch.len(rows)):
      name, x, = rows[i]
      if torch.__isnot__(x, None):
        torch._set_item(sizes, name, torch.size(unchecked_cast(Tensor, x)))
    return sizes
  def exotic(self, x: Tensor) -> Tuple[__torch__.Span, Device, __torch__.Colour, __torch__.Box]:
    box = __torch__.Box.__new__(__torch__.Box)
    _0 = (box).__init__(4, )
    return (__torch__.Span(torch.neg(x), 3), ops.prim.device(x), __torch__.Colour.RED, box)
  def high(self, span: __torch__.Span) -> int:
    return (span).high
  def meddle(self, x: Tensor, items: List[int]) -> int:
    _0 = torch.unsqueeze_(torch.add_(x, 1), 0)
    _1 = torch.append(items, 0)
    return torch.add(torch.dim(x), torch.len(items))
  def same(self, x: Tensor, y: Tensor) -> bool:
    return torch.__is__(x, y)
  def tail(self, x: Tensor) -> Tensor:
    return torch.slice(x, 0, 1)
  def energy(self, scale: Tensor, parts: List[Tensor]) -> Tensor:
    return torch.sum(torch.mul(torch.mul(parts[0], parts[1]), scale))
  def force(self, x: Tensor) -> Optional[Tensor]:
    return torch.grad([torch.sum(torch.mul(x, x))], [x])[0]
  def refuse(self, reason: str) -> NoneType:
    ops.prim.RaiseException(reason, "builtins.ValueError")
    return None
  def exotic_operator(self, x: Tensor) -> Tensor:
    return ops.acme.absent(x)
  def meta(self) -> Tensor:
    return torch.zeros([2], device=torch.device("meta"))
  def sparse(self) -> Tensor:
    return torch.to_sparse(torch.ones([2]))
)";

constexpr const char* stateful = R"(
class Net(Module):
  last : Tensor
  total : Tensor
  def __setstate__(self, state: Dict[str, int]) -> NoneType:
    self.last = torch.zeros([2])
    self.total = torch.zeros([2])
    return None
  def forward(self, x: Tensor, fails: bool=False) -> Tensor:
    before = self.last
    self.last = x
    if fails:
      ops.prim.RaiseException("after keeping it", "builtins.ValueError")
    self.total = torch.add(self.total, before)
    return torch.sub(x, before)
)";

class CCalls : public testing::TestWithParam<int> {
 protected:
  Model model = load(stateless, GetParam());
  Floats elements{1, 2};
  Value x = view(elements);
};

class CStatefulCalls : public testing::TestWithParam<int> {
 protected:
  std::string attribute(const char* name) const {
    return show(make<relight_value>(relight_model_get_attribute, model.get(), name));
  }

  Model model = load(stateful, GetParam());
  Floats elements{1, 2};
  Value x = view(elements);
};

INSTANTIATE_TEST_SUITE_P(Level, CCalls, testing::Range(0, 3));
INSTANTIATE_TEST_SUITE_P(Level, CStatefulCalls, testing::Range(0, 3));

void on_four_threads(const std::function<void(int)>& action) {
  std::array<std::jthread, 4> threads;
  for (int i = 0; i < std::ssize(threads); ++i) threads[i] = std::jthread(action, i);
}

TEST_P(CCalls, TakeArgumentsByPositionNameAndDefault) {
  EXPECT_EQ(show(call(model, nullptr, {{nullptr, x.get()}})), "<2 4>");
  EXPECT_EQ(show(call(model, "forward", {{nullptr, x.get()}, {nullptr, integer(3).get()}})), "<3 6>");
  EXPECT_EQ(show(call(model, "forward", {{"shift", integer(1).get()}, {"x", x.get()}})), "<3 5>");
  elements[0] = 10;
  EXPECT_EQ(show(call(model, nullptr, {{nullptr, x.get()}})), "<20 4>");
}

TEST_P(CCalls, PassEveryElementType) {
  alignas(8) std::array<char, 16> memory{1};
  for (const relight_dtype dtype : {RELIGHT_UINT8,
                                    RELIGHT_INT8,
                                    RELIGHT_INT16,
                                    RELIGHT_INT32,
                                    RELIGHT_INT64,
                                    RELIGHT_FLOAT16,
                                    RELIGHT_FLOAT32,
                                    RELIGHT_FLOAT64,
                                    RELIGHT_COMPLEX64,
                                    RELIGHT_COMPLEX128,
                                    RELIGHT_BOOL,
                                    RELIGHT_BFLOAT16,
                                    RELIGHT_COMPLEX32,
                                    RELIGHT_UINT16,
                                    RELIGHT_UINT32,
                                    RELIGHT_UINT64,
                                    RELIGHT_FLOAT8_E5M2,
                                    RELIGHT_FLOAT8_E4M3FN,
                                    RELIGHT_FLOAT8_E5M2FNUZ,
                                    RELIGHT_FLOAT8_E4M3FNUZ,
                                    RELIGHT_FLOAT8_E8M0FNU}) {
    alignas(8) std::array<char, 16> copy{};
    const relight_tensor input{memory.data(), dtype};
    const relight_tensor output{copy.data(), dtype};
    ok(relight_model_run(model.get(), "echo", &input, 1, &output, 1));
    EXPECT_EQ(copy, memory) << dtype;
  }
}

TEST_P(CCalls, TakeAndGiveNestedValues) {
  const Value none = make<relight_value>(relight_value_new_none);
  const Value rows = list({list({text("é").get(), x.get()}).get(), list({text("b").get(), none.get()}).get()});
  EXPECT_EQ(show(call(model, "nested", {{nullptr, rows.get()}})), "{'é': [2]}");
  EXPECT_EQ(show(call(model, "nested", {{nullptr, list({}).get()}})), "{}");
}

TEST_P(CCalls, GiveValuesThatOutliveTheModelAndServeAnother) {
  const Value result = call(model, "exotic", {{nullptr, x.get()}});
  model = load(stateless, GetParam());
  EXPECT_EQ(show(result), "((low=<-1 -2>, high=3), 'cpu', 'red', (content=4))");
  const auto* span = get<const relight_value*>(relight_value_item, result.get(), 0);
  EXPECT_EQ(show(call(model, "high", {{nullptr, span}})), "3");
  EXPECT_EQ(show(call(model, nullptr, {{nullptr, get<const relight_value*>(relight_value_find, span, "low")}})),
            "<-2 -4>");
}

TEST_P(CCalls, WriteToElementsButChangeNoValue) {
  const Value items = list({integer(5).get()});
  for (int i = 0; i < 2; ++i) EXPECT_EQ(show(call(model, "meddle", {{nullptr, x.get()}, {nullptr, items.get()}})), "4");
  EXPECT_EQ(elements, (Floats{3, 4}));
  EXPECT_EQ(get<relight_tensor>(relight_value_get_tensor, x.get()).rank, 1);
  EXPECT_EQ(show(items), "[5]");
}

TEST_P(CCalls, KeepATensorThatIsPassedTwiceOne) {
  EXPECT_EQ(show(call(model, "same", {{nullptr, x.get()}, {"y", x.get()}})), "True");
  EXPECT_EQ(show(call(model, "same", {{nullptr, x.get()}, {"y", view(elements).get()}})), "False");
}

TEST_P(CCalls, GiveNoViewOfTheCallersMemory) {
  const Value tail = call(model, "tail", {{nullptr, x.get()}});
  elements[1] = 9;
  EXPECT_EQ(show(tail), "<2>");
  EXPECT_EQ(show(x), "<1 9>");
}

TEST_P(CCalls, RunFromColumnMajorArraysToColumnMajorArrays) {
  Floats from{1, 2, 3, 4, 5, 6};
  Floats to(6);
  const Sizes sizes{2, 3};
  const Sizes columns{1, 2};
  const relight_tensor input{from.data(), RELIGHT_FLOAT32, 2, sizes.data(), columns.data()};
  relight_tensor output{to.data(), RELIGHT_FLOAT32, 2, sizes.data(), columns.data()};
  ok(relight_model_run(model.get(), nullptr, &input, 1, &output, 1));
  EXPECT_EQ(to, (Floats{2, 4, 6, 8, 10, 12}));
  output.strides = nullptr;
  ok(relight_model_run(model.get(), nullptr, &input, 1, &output, 1));
  EXPECT_EQ(to, (Floats{2, 6, 10, 4, 8, 12}));
  ok(relight_model_run(model.get(), nullptr, &input, 1, &input, 1));
  EXPECT_EQ(from, (Floats{2, 4, 6, 8, 10, 12}));

  EXPECT_TRUE(is_misuse(relight_model_run(model.get(), nullptr, &input, 1, nullptr, 0), "number of outputs"));
  EXPECT_TRUE(is_misuse(relight_model_run(model.get(), nullptr, nullptr, 1, &output, 1), "'inputs' is NULL"));
  output.data = nullptr;
  EXPECT_TRUE(is_misuse(relight_model_run(model.get(), nullptr, &output, 1, &input, 1), "inputs[0]: 'data' is NULL"));
}

TEST_P(CCalls, Differentiate) {
  Floats others{3, 5};
  const Value parts = list({x.get(), view(others).get()});
  const std::array<relight_argument, 2> arguments{{{nullptr, x.get()}, {nullptr, parts.get()}}};
  const auto by = [&](const Value& wrt) {
    return show(
        make<relight_value>(relight_model_value_and_grad, model.get(), "energy", arguments.data(), 2, wrt.get()));
  };
  EXPECT_EQ(by(nullptr), "(<23>, <3 10>)");
  EXPECT_EQ(by(text("scale")), "(<23>, <3 10>)");
  EXPECT_EQ(by(list({integer(1).get(), integer(1).get()})), "(<23>, <1 4>)");
  relight_value* pair = nullptr;
  EXPECT_TRUE(
      is_misuse(relight_model_value_and_grad(model.get(), "energy", arguments.data(), 2, integer(2).get(), &pair),
                "no argument 2 to differentiate"));
}

TEST_P(CCalls, GiveJacobiansHessiansAndBatches) {
  Floats others{3, 5};
  const Value parts = list({x.get(), view(others).get()});
  const std::array<relight_argument, 2> arguments{{{nullptr, x.get()}, {nullptr, parts.get()}}};
  const auto by = [&](auto function, const auto&... more) {
    return show(make<relight_value>(function, model.get(), "energy", arguments.data(), 2, more...));
  };
  const relight_value* const absent = nullptr;
  EXPECT_EQ(by(relight_model_jacobian, absent, absent), "<3 10>");
  EXPECT_EQ(by(relight_model_hessian, absent, absent), "<0 0 0 0>");
  EXPECT_EQ(by(relight_model_vmap, absent), "<3 20>");
  relight_value* result = nullptr;
  EXPECT_TRUE(is_misuse(relight_model_vmap(model.get(), "energy", arguments.data(), 2, integer(1).get(), &result),
                        "asks for dimension 1"));
  EXPECT_TRUE(
      is_misuse(relight_model_jacobian(model.get(), "energy", arguments.data(), 2, nullptr, text("y").get(), &result),
                "to differentiate in the result"));
}

TEST_P(CCalls, PassTheMarkThatAModelsOwnGradientNeeds) {
  auto tensor = get<relight_tensor>(relight_value_get_tensor, x.get());
  tensor.requires_grad = true;
  const Value marked = make<relight_value>(relight_value_new_tensor, &tensor);
  EXPECT_EQ(show(call(model, "force", {{nullptr, marked.get()}})), "<2 4>");
  EXPECT_TRUE(fails(try_call(model, "force", {{nullptr, x.get()}}), RELIGHT_ERROR_MODEL, "grad"));
}

TEST_P(CCalls, ReportTheModelsFailures) {
  const Value reason = text("a\0b {} %s"s);
  EXPECT_TRUE(fails(try_call(model, "refuse", {{nullptr, reason.get()}}), RELIGHT_ERROR_MODEL, "a\\x00b {} %s\n  at "));
  EXPECT_TRUE(
      fails(try_call(model, "exotic_operator", {{nullptr, x.get()}}), RELIGHT_ERROR_UNSUPPORTED, "acme::absent"));
  EXPECT_TRUE(fails(try_call(model, "meta"), RELIGHT_ERROR_UNSUPPORTED, "cannot read a tensor"));
  EXPECT_TRUE(fails(try_call(model, "sparse"), RELIGHT_ERROR_UNSUPPORTED, "C cannot read sparse_coo Float(2)"));
  EXPECT_EQ(show(call(model, nullptr, {{nullptr, x.get()}})), "<2 4>");
}

TEST_P(CCalls, RefuseWrongArguments) {
  EXPECT_TRUE(is_misuse(try_call(model, "backward"), "no method 'backward'"));
  EXPECT_TRUE(is_misuse(try_call(model, "encoder.forward"), "no submodule 'encoder'"));
  EXPECT_TRUE(is_misuse(try_call(model, ""), "needs a name"));
  EXPECT_TRUE(is_misuse(try_call(model, nullptr), "'x' is missing"));
  EXPECT_TRUE(is_misuse(try_call(model, nullptr, {{nullptr, text("x").get()}}), "must be Tensor, but is str"));
  EXPECT_TRUE(is_misuse(try_call(model, nullptr, {{nullptr, nullptr}}), "arguments[0] is NULL"));
  EXPECT_TRUE(is_misuse(try_call(model, nullptr, {{"x", x.get()}, {nullptr, x.get()}}), "arguments[1] has no name"));
  EXPECT_TRUE(is_misuse(try_call(model, nullptr, {{"x", x.get()}, {"x", x.get()}}), "'x' is given twice"));
  EXPECT_TRUE(is_misuse(try_call(nullptr, nullptr), "'model' is NULL"));
  EXPECT_TRUE(is_misuse(relight_model_prepare(model.get(), nullptr, nullptr, 1), "'arguments' is NULL"));
}

TEST_P(CCalls, RefuseEndlessNesting) {
  Value deep = list({});
  for (int i = 0; i < 100'000; ++i) deep = list({deep.get()});
  EXPECT_TRUE(fails(try_call(model, "echo", {{nullptr, deep.get()}}), RELIGHT_ERROR_MODEL, "nesting"));
}

TEST_P(CCalls, ShareAModelAndValuesAmongThreads) {
  const Value rows = list({list({text("a").get(), x.get()}).get()});
  on_four_threads([&](int thread) {
    for (int i = 0; i < 50; ++i) {
      EXPECT_EQ(show(call(model, "nested", {{nullptr, rows.get()}})), "{'a': [2]}");
      Floats own{static_cast<float>(thread)};
      EXPECT_EQ(show(call(model, nullptr, {{nullptr, view(own).get()}})), "<" + std::to_string(2 * thread) + ">");
    }
  });
}

TEST_P(CStatefulCalls, KeepACopyOfAnArgument) {
  EXPECT_EQ(show(call(model, nullptr, {{nullptr, x.get()}})), "<1 2>");
  std::ranges::fill(elements, 10);
  EXPECT_EQ(show(call(model, nullptr, {{nullptr, x.get()}})), "<9 8>");
}

TEST_P(CStatefulCalls, KeepACopyEvenIfTheyFail) {
  const Value yes = make<relight_value>(relight_value_new_bool, true);
  EXPECT_TRUE(
      fails(try_call(model, nullptr, {{nullptr, x.get()}, {nullptr, yes.get()}}), RELIGHT_ERROR_MODEL, "after"));
  std::ranges::fill(elements, 10);
  EXPECT_EQ(attribute("last"), "<1 2>");
}

TEST_P(CStatefulCalls, DoNotRunToPrepareOrWithoutAPlaceForTheResult) {
  const relight_argument argument{nullptr, x.get()};
  ok(relight_model_prepare(model.get(), nullptr, &argument, 1));
  EXPECT_TRUE(is_misuse(relight_model_call(model.get(), nullptr, &argument, 1, nullptr), "'result' is NULL"));
  EXPECT_EQ(attribute("last"), "<0 0>");
}

TEST_P(CStatefulCalls, GoOnSeparatelyInAClone) {
  call(model, nullptr, {{nullptr, x.get()}});
  const Model clone = make<relight_model>(relight_model_clone, model.get());
  Floats zeros(2);
  call(model, nullptr, {{nullptr, view(zeros).get()}});
  model.reset();
  EXPECT_EQ(show(call(clone, nullptr, {{nullptr, x.get()}})), "<0 0>");
}

TEST_P(CStatefulCalls, SeeACopyOfAnAttributeThatWasSet) {
  ok(relight_model_set_attribute(model.get(), "last", x.get()));
  std::ranges::fill(elements, 10);
  EXPECT_EQ(show(call(model, nullptr, {{nullptr, x.get()}})), "<9 8>");
  EXPECT_TRUE(is_misuse(relight_model_set_attribute(model.get(), "last", integer(1).get()), "must be Tensor"));
}

TEST_P(CStatefulCalls, NeverReadAnotherThreadsBuffer) {
  on_four_threads([&](int /*thread*/) {
    Floats own(2);
    const Value argument = view(own);
    for (int i = 0; i < 100; ++i) {
      std::ranges::fill(own, 1);
      call(model, nullptr, {{nullptr, argument.get()}});
      std::ranges::fill(own, 1000);
    }
  });
  EXPECT_EQ(attribute("total"), "<399 399>");
}

}  // namespace
}  // namespace c_api
