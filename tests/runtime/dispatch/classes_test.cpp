#include "runtime/extension.h"
#include "tests/support/models.h"

namespace {

struct Tally {
  relight::Tensor add(const relight::Tensor& x) {
    ++calls;
    relight::copy_(total, total + x);
    return clone(total);
  }

  relight::Tensor total;
  int64_t calls = 0;
};

/// It has the name and the methods of `Tally`, as another version of a plug-in might.
struct Impostor {};

}  // namespace

RELIGHT_CLASS(Tally, "test.Tally");
RELIGHT_CLASS(Impostor, "test.Tally");

namespace relight::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Registration define_tally(bool pickles = true) {
  Library library("test");
  Class<Tally> tally(library);
  tally.constructor<Tensor>()
      .method("add", &Tally::add)
      .method("both", [](const Tally& self) { return std::tuple(clone(self.total), self.calls); })
      .method("itself", [](const Instance<Tally>& self) { return self; })
      .method("named(str key) -> Dict(str, int)",
              [](const Tally& self, const std::string& key) -> IValue {
                const auto dict = std::make_shared<Dict>(Type::of(TypeKind::String), Type::of(TypeKind::Int));
                dict->set(key, self.calls);
                return dict;
              })
      .field("calls", &Tally::calls);
  if (pickles) {
    tally.pickle([](const Tally& self) { return std::tuple(self.total, self.calls); },
                 [](const std::tuple<Tensor, int64_t>& state) { return std::make_from_tuple<Tally>(state); });
  }
  library.def("copies", [](const Instance<Tally>& tally, int64_t count) {
    std::vector<Instance<Tally>> copies;
    while (std::ssize(copies) < count) copies.push_back(Instance<Tally>::make(clone(tally->total)));
    return copies;
  });
  library.def("calls_of(__torch__.torch.classes.test.Tally tally) -> int",
              [](const Instance<Tally>& tally) { return tally->calls; });
  return library.install();
}

Attributes one_tally() { return {{"tally", Instance<Tally>::make(tensor("Float(2){10, 20}"))}}; }

IValue run(Session& session) { return session.forward({{tensor("Float(2){1, 2}")}}); }

constexpr const char* adds = R"(
def forward(self, x) -> Tensor:
  tally = self.tally
  return torch.mul((tally).add(torch.neg(x), ), 2))";

class Classes : public ::testing::TestWithParam<int> {
 protected:
  Session session(const std::string& methods, const Attributes& attributes = one_tally()) const {
    return make_session(methods, attributes, {.opt_level = GetParam()});
  }

  Registration registration_ = define_tally();
};

INSTANTIATE_TEST_SUITE_P(Levels, Classes, ::testing::Values(0, 1, 2));

TEST_P(Classes, EachSessionChangesItsOwnObject) {
  Session first = session(adds);
  EXPECT_TRUE(first.model()->has_state());
  EXPECT_TRUE(is_close(run(first).to_tensor(), "Float(2){18, 36}"));
  Session clone(first);
  EXPECT_TRUE(is_close(run(first).to_tensor(), "Float(2){16, 32}"));
  EXPECT_TRUE(is_close(run(first).to_tensor(), "Float(2){14, 28}"));
  EXPECT_TRUE(is_close(run(clone).to_tensor(), "Float(2){16, 32}"));
  Session fresh(first.model());
  EXPECT_TRUE(is_close(run(fresh).to_tensor(), "Float(2){18, 36}"));
}

TEST_P(Classes, CodeAroundACallIsCompiled) {
  Session model = session(adds);
  EXPECT_EQ(StepCounts([&] { run(model); }).compiled, GetParam() == 2 ? 2 : 0);
}

TEST_P(Classes, CallsAreNeitherMergedNorMovedNorDropped) {
  Session model = session(R"(
def forward(self, x) -> List[int]:
  tally = self.tally
  seen = [ops.test.calls_of(tally)]
  _0 = (tally).add(x, )
  _1 = (tally).add(x, )
  _2 = torch.append(seen, ops.test.calls_of(tally))
  for i in range(2):
    _3 = ((tally).itself()).calls_setter(torch.mul((tally).calls_getter(), 3), )
    _4 = torch.append(seen, ops.test.calls_of(tally))
  return seen)");
  EXPECT_EQ(to_string(run(model)), "[0, 2, 6, 18]");
  EXPECT_EQ(to_string(run(model)), "[18, 20, 60, 180]");
}

TEST_P(Classes, ModelsAndOperatorsMakeObjects) {
  Session model = session(R"(
def forward(self, x) -> Tensor:
  tally = __torch__.torch.classes.test.Tally.__new__(__torch__.torch.classes.test.Tally)
  _0 = (tally).__init__(torch.ones([2]), )
  _1 = (tally).add(x, )
  total, calls, = (tally).both()
  copied = (ops.test.copies(tally, 2)[1]).add(total, )
  return torch.add(copied, torch.add(calls, (tally).named("n", )["n"])))",
                          {});
  for (int call = 0; call < 2; ++call) EXPECT_TRUE(is_close(run(model).to_tensor(), "Float(2){6, 8}"));
}

TEST_P(Classes, ATensorThatAnObjectSharesIsNotFrozen) {
  const Tensor shared = tensor("Float(2){10, 20}");
  const Module module = make_module(R"(
def forward(self, x) -> Tensor:
  _0 = (self.tally).add(x, )
  return torch.neg(self.total))",
                                    {{"tally", Instance<Tally>::make(shared)}, {"total", shared}});
  module.self->attribute("total") = Instance<Tally>(module.self->attribute("tally"))->total;
  Session model(std::make_shared<const Model>(module, std::make_shared<Metadata>(), Options{.opt_level = GetParam()}));
  EXPECT_TRUE(is_close(run(model).to_tensor(), "Float(2){-11, -22}"));
}

TEST_P(Classes, ObjectsOutliveTheirRegistration) {
  Session model = session(adds);
  run(model);
  registration_.remove();
  EXPECT_THAT([&] { run(model); }, ThrowsMessage<Error>(HasSubstr("no longer registered")));
  Session clone(model);
  {
    Library library;
    Class<Impostor>(library).method("add", [](const Impostor&, const Tensor& x) { return x; });
    const Registration other = library.install();
    EXPECT_THAT([&] { run(model); }, ThrowsMessage<Error>(HasSubstr("load the model again")));
  }
  registration_ = define_tally();
  EXPECT_TRUE(is_close(run(clone).to_tensor(), "Float(2){16, 32}"));
}

TEST(ClassErrors, NameTheirCause) {
  constexpr const char* skips_constructor = R"(
def forward(self, x) -> Tensor:
  return (__torch__.torch.classes.test.Tally.__new__(__torch__.torch.classes.test.Tally)).add(x, ))";
  EXPECT_THAT([&] { make_session(skips_constructor); }, ThrowsMessage<Error>(HasSubstr("load a plug-in")));
  const Registration registration = define_tally(false);
  Session model = make_session(skips_constructor);
  EXPECT_THAT([&] { run(model); }, ThrowsMessage<Error>(HasSubstr("never constructed")));
  EXPECT_THAT([] { make_session(adds, one_tally()); }, ThrowsMessage<Error>(HasSubstr("has no pickling")));
  EXPECT_THAT([] { define_tally(); }, ThrowsMessage<Error>(HasSubstr("defined already")));
}

}  // namespace
}  // namespace relight::testing
