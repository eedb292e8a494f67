#include "runtime/extension.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* around_f = R"(
def forward(self, x) -> Tensor:
  return torch.add(ops.test.f(torch.neg(x)), 1))";

Tensor doubled(const Tensor& x) {
  const Tensor result = clone(contiguous(x));
  for (float& element : std::span(result.data<float>(), result.numel())) element *= 2;
  return result;
}

Tensor same_shape(const Tensor& x) { return Tensor::meta(x.dtype(), x.sizes()); }

Tensor run(Session& session) { return session.forward({{tensor("Float(2){1, 2}")}}).to_tensor(); }

Registration define_f(const std::function<void(Library&)>& define) {
  Library library("test");
  define(library);
  return library.install();
}

/// Runs `around_f` with an `f` that doubles, and gives the counts of plans, compiled steps and dispatched steps.
std::array<int64_t, 3> plan_of(const std::function<void(Library&)>& define) {
  const Registration registration = define_f(define);
  Session session = make_session(around_f);
  const StepCounts steps([&] { EXPECT_TRUE(is_close(run(session), "Float(2){-1, -3}")); });
  return {session.model()->statistics().plans, steps.compiled, steps.dispatched};
}

TEST(CustomOperators, TakeTheirPlaceInPlansByTheirKind) {
  constexpr const char* schema = "f(Tensor x) -> Tensor";
  using Counts = std::array<int64_t, 3>;
  EXPECT_EQ(
      plan_of([&](Library& library) { library.pointwise(schema, Promotion::Common, [](Expr x) { return x * 2; }); }),
      (Counts{1, 1, 0}));
  EXPECT_EQ(plan_of([&](Library& library) { library.composite(schema, [](const Tensor& x) { return x + x; }); }),
            (Counts{1, 1, 0}));
  EXPECT_EQ(plan_of([&](Library& library) { library.opaque(schema, same_shape, doubled); }), (Counts{1, 2, 1}));
  EXPECT_EQ(plan_of([&](Library& library) { library.def(schema, [](const Tensor& x) { return x + x; }); }),
            (Counts{1, 2, 1}));
  EXPECT_EQ(plan_of([&](Library& library) { library.def(schema, doubled); }), (Counts{2, 2, 0}));
  EXPECT_EQ(plan_of([&](Library& library) { library.opaque(schema, doubled); }), (Counts{2, 2, 0}));
}

TEST(CustomOperators, GiveTheKernelsResultsEvenIfTheShapeRuleIsWrong) {
  const Registration registration = define_f([](Library& library) {
    library.opaque("f(Tensor x) -> Tensor", same_shape, [](const Tensor& x) { return call<"aten::sum">(x); });
  });
  Session session = make_session(around_f);
  EXPECT_TRUE(is_close(run(session), "Float(){-2}"));
}

TEST(CustomOperators, TakeTheirPlansWithThem) {
  const auto scaling = [](int factor) {
    return define_f([=](Library& library) {
      library.pointwise("f(Tensor x) -> Tensor", Promotion::Common, [factor](Expr x) { return x * factor; });
    });
  };
  Registration registration = scaling(2);
  Session session = make_session(around_f);
  EXPECT_TRUE(is_close(run(session), "Float(2){-1, -3}"));
  define_f([](Library& library) { library.def("unrelated() -> int"); }).remove();
  run(session);
  EXPECT_EQ(session.model()->statistics().plans, 1);

  registration.remove();
  EXPECT_THAT(error_of([&] { run(session); }), HasSubstr("test::f is no longer registered"));
  registration = scaling(3);
  EXPECT_TRUE(is_close(run(session), "Float(2){-2, -5}"));
}

TEST(CustomKernels, CoverBuiltInOnesAtEveryLevel) {
  for (const int level : {0, 1, 2}) {
    Session session = make_session(R"(
def forward(self, x) -> Tensor:
  return torch.add(torch.glu(x), torch.sigmoid(torch.mul(x, 0))))",
                                   {}, {.opt_level = level});
    const Tensor before = run(session);
    Registration covering = Library().impl("aten::sigmoid", DispatchKey::CPU, doubled).install();
    EXPECT_TRUE(is_close(run(session), "Float(2){4, 4}"));
    covering.remove();
    const StepCounts steps([&] { EXPECT_TRUE(is_close(run(session), before)); });
    EXPECT_EQ(steps.compiled > 0, level == 2);
  }
}

TEST(Passes, ObeyACustomOperatorsAnnotations) {
  const Registration registration = define_f([](Library& library) {
    library.def("bump(Tensor(a!) x) -> ()", [](const Tensor& x) { ++*x.data<float>(); });
    library.def("first(Tensor(a) x) -> Tensor(a)", [](const Tensor& x) { return narrow(x, 0, 0, 1); });
  });
  for (const int level : {0, 1, 2}) {
    Session session = make_session(R"(
def forward(self, x) -> Tensor:
  a = torch.neg(x)
  b = torch.neg(x)
  ops.test.bump(a)
  ops.test.bump(self.count)
  torch.mul_(ops.test.first(b), 10)
  return torch.add(torch.add(a, b), self.count))",
                                   {{"count", tensor("Float(1){0}")}}, {.opt_level = level});
    EXPECT_TRUE(is_close(run(session), "Float(2){-9, -3}"));
    EXPECT_TRUE(is_close(run(session), "Float(2){-8, -2}"));
  }
}

TEST(Passes, AreConservativeWithoutAnnotations) {
  Tensor kept;
  int logged = 0;
  const Registration registration = define_f([&](Library& library) {
    library.def("keep", [&](const Tensor& x) { return (kept = x).dim(); });
    library.def("bump_kept", [&] { ++*kept.data<float>(); });
    library.def("log(Tensor x) -> ()", [&](const Tensor& /*x*/) { ++logged; });
  });
  for (const int level : {0, 1, 2}) {
    Session session = make_session(R"(
def forward(self, x) -> Tensor:
  a = torch.neg(x)
  b = torch.neg(x)
  ops.test.keep(a)
  ops.test.bump_kept()
  ops.test.keep(self.count)
  ops.test.bump_kept()
  ops.test.log(torch.ones([1]))
  return torch.add(torch.add(a, b), self.count))",
                                   {{"count", tensor("Float(1){0}")}}, {.opt_level = level});
    EXPECT_TRUE(is_close(run(session), "Float(2){0, -3}"));
    EXPECT_TRUE(is_close(run(session), "Float(2){1, -2}"));
    EXPECT_EQ(std::exchange(logged, 0), 2);
  }
}

}  // namespace
}  // namespace relight::testing
