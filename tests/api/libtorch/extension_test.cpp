// Classes and derivatives that a program defines.
#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using torch::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::grad;
using torch::autograd::variable_list;

struct Tally : torch::CustomClassHolder {
  Tally(Tensor start, std::vector<std::string> notes) : total(std::move(start)), notes(std::move(notes)) {}

  void add(const Tensor& x) { total = total + (scale * x); }
  std::tuple<Tensor, int64_t> read() const { return {total, static_cast<int64_t>(notes.size())}; }

  Tensor total;
  std::vector<std::string> notes;
  double scale = 1;
};

/// Its results are `factor * a * b` and `exp(a)`. It uses a pointer, so that only its own rule can be right.
struct Pair : torch::autograd::Function<Pair> {
  static variable_list forward(AutogradContext* context, const Tensor& a, double factor, const Tensor& b) {
    const Tensor product = torch::full({}, factor * *a.data_ptr<float>() * *b.data_ptr<float>());
    const Tensor power = a.exp();
    context->save_for_backward({a, b, Tensor(), power});
    context->saved_data["factor"] = factor;
    return {product, power};
  }

  static variable_list backward(AutogradContext* context, const variable_list& seeds) {
    const variable_list saved = context->get_saved_variables();
    const Tensor scaled = seeds[0] * context->saved_data["factor"].toDouble();
    return {(scaled * saved[1]) + (seeds[1] * saved[3]), Tensor(),
            context->needs_input_grad(1) ? scaled * saved[0] : Tensor()};
  }
};

Tensor rounded(const Tensor& x) { return x.round(); }

/// Gives the operator `rounded` the slope 3.
struct Steep : torch::autograd::Function<Steep> {
  static Tensor forward(AutogradContext* /*context*/, const Tensor& x) {
    const at::AutoDispatchBelowADInplaceOrView below;
    return c10::Dispatcher::singleton().findSchemaOrThrow("extension::rounded", "").typed<decltype(rounded)>().call(x);
  }
  static variable_list backward(AutogradContext* /*context*/, const variable_list& seeds) { return {seeds[0] * 3}; }
};

TORCH_LIBRARY(extension, library) {
  using Self = c10::intrusive_ptr<Tally>;
  using State = std::tuple<Tensor, std::vector<std::string>>;
  library.class_<Tally>("Tally")
      .def(torch::init<Tensor, std::vector<std::string>>())
      .def("add", &Tally::add)
      .def("read", &Tally::read)
      .def("twice", [](const Self& self) { return c10::make_intrusive<Tally>(self->total * 2, self->notes); })
      .def_readwrite("scale", &Tally::scale)
      .def_pickle(
          [](const Self& self) { return State(self->total, self->notes); },
          [](const State& state) { return c10::make_intrusive<Tally>(std::get<0>(state), std::get<1>(state)); });
  library.def("total_of", [](const Self& tally) { return tally->total; });
  library.def("rounded(Tensor x) -> Tensor");
}

TORCH_LIBRARY_IMPL(extension, CPU, library) { library.impl("rounded", rounded); }

TORCH_LIBRARY_IMPL(extension, Autograd, library) {
  library.impl("rounded", [](const Tensor& x) { return Steep::apply(x); });
}

// These cannot run on libtorch, since Relight writes their archives and must know the class for that.
TEST(RelightClass, AModelMakesAndCallsAnObject) {
  torch::jit::Module module = module_of(R"(def forward(self, x: Tensor) -> Tuple[Tensor, int, float]:
  tally = __torch__.torch.classes.extension.Tally.__new__(__torch__.torch.classes.extension.Tally)
  _0 = (tally).__init__(x, ["a", "b"], )
  _1 = (tally).scale_setter(3., )
  _2 = (tally).add(x, )
  total, count = ((tally).twice()).read()
  return (torch.add(total, ops.extension.total_of(tally)), count, (tally).scale_getter()))");
  const auto [total, count, scale] = module.forward({torch::ones({2})}).to<std::tuple<Tensor, int64_t, double>>();
  EXPECT_THAT(total, holds({2}, {12, 12}));
  EXPECT_EQ(count, 2);
  EXPECT_EQ(scale, 3);
}

TEST(RelightClass, AProgramPassesAnObjectAndGetsOne) {
  torch::jit::Module module = module_of(R"(def forward(self, tally: __torch__.torch.classes.extension.Tally, x: Tensor
    ) -> __torch__.torch.classes.extension.Tally:
  _0 = (tally).add(x, )
  return (tally).twice())");
  const c10::IValue tally = torch::make_custom_class<Tally>(torch::ones({1}), std::vector<std::string>());
  const c10::IValue twice = module.forward({tally, torch::ones({1})});
  EXPECT_TRUE(twice.isCustomClass());
  EXPECT_THAT(tally.toCustomClass<Tally>()->total, holds({1}, {2}));
  EXPECT_THAT(twice.toCustomClass<Tally>()->total, holds({1}, {4}));
  EXPECT_THAT([] { c10::IValue(1).toCustomClass<Tally>(); }, fails_with("Expected"));

  const auto copy = twice.deepcopy().toCustomClass<Tally>();
  copy->add(torch::ones({1}));
  EXPECT_THAT(copy->total - twice.toCustomClass<Tally>()->total, holds({1}, {1}));
}

TEST(LibtorchFunction, ItsRuleGivesGradientsOfAnyOrder) {
  const Tensor a = torch::tensor(0.0, torch::requires_grad());
  const Tensor b = torch::tensor(3.0, torch::requires_grad());
  const variable_list results = Pair::apply(a + 1, 2.0, b);
  const Tensor y = results[0] + (results[1] / M_E);
  EXPECT_THAT(y, holds({}, {7}));
  const variable_list slopes = grad({y}, {a, b}, {}, true, true);
  EXPECT_THAT(slopes, testing::ElementsAre(holds({}, {7}), holds({}, {2})));
  EXPECT_THAT(grad({slopes[0]}, {a, b}), testing::ElementsAre(holds({}, {1}), holds({}, {2})));
  EXPECT_FALSE(Pair::apply(a.detach(), 2.0, b.detach())[0].requires_grad());
}

TEST(LibtorchFunction, RefusesASavedTensorThatWasWritten) {
  const Tensor b = torch::tensor(3.0);
  const Tensor y = Pair::apply(torch::tensor(1.0, torch::requires_grad()), 2.0, b)[0];
  b.zero_();
  EXPECT_THAT([&] { y.backward(); }, fails_with("place"));
}

TEST(LibtorchFunction, GivesAnOperatorItsDerivative) {
  torch::jit::Module module = module_of(R"(def forward(self, x: Tensor) -> Tensor:
  return torch.sum(torch.pow(ops.extension.rounded(torch.mul(x, 2)), 2))
def slope(self, x: Tensor) -> Optional[Tensor]:
  leaf = torch.requires_grad_(torch.detach(x))
  return torch.grad([(self).forward(leaf, )], [leaf])[0])");
  const Tensor x = torch::tensor({0.6, 1.1}, torch::requires_grad());
  EXPECT_THAT(module.forward({x.detach()}).toTensor(), holds({}, {5}));
  EXPECT_THAT(module.run_method("slope", x.detach()).toTensor(), holds({2}, {12, 24}));
  EXPECT_THAT(grad({module.forward({x}).toTensor()}, {x})[0], holds({2}, {12, 24}));
}

class Link : public torch::CustomClassHolder {
 public:
  c10::intrusive_ptr<Link> grown(int64_t step) {
    length_ += step;
    return c10::intrusive_ptr<Link>::reclaim_copy(this);
  }
  int64_t length() const { return length_; }
  static c10::intrusive_ptr<Link> unit() { return c10::make_intrusive<Link>(1); }

 private:
  friend class c10::intrusive_ptr<Link>;
  explicit Link(int64_t length) : length_(length) {}

  int64_t length_;
};

TORCH_LIBRARY(chain, library) {
  library.class_<Link>("Link")
      .def(torch::init([](int64_t metres) { return c10::intrusive_ptr<Link>::make(100 * metres); }), "",
           {torch::arg("metres")})
      .def("grown", &Link::grown, "", {torch::arg("step") = 1})
      .def("length", &Link::length)
      .def_static("unit", &Link::unit);
}

TEST(RelightClass, AFactoryMakesTheObjectAndAMethodReturnsIt) {
  torch::jit::Module module = module_of(R"(
def forward(self, metres: int) -> Tuple[int, __torch__.torch.classes.chain.Link]:
  link = __torch__.torch.classes.chain.Link.__new__(__torch__.torch.classes.chain.Link)
  _0 = (link).__init__(metres, )
  _1 = ((link).grown(5, )).grown(1, )
  return ((link).length(), link))");
  const auto result = module.forward({2}).toTuple();
  EXPECT_EQ(result->elements()[0].toInt(), 206);
  EXPECT_EQ(result->elements()[1].type().get(), c10::getCustomClassType<c10::intrusive_ptr<Link>>().get());
}

TEST(RelightClass, AnObjectThatPassesThroughAModelStaysTheSame) {
  torch::jit::Module module = module_of(R"(def forward(self, link: __torch__.torch.classes.chain.Link
    ) -> List[__torch__.torch.classes.chain.Link]:
  return [(link).grown(2, )])");
  const c10::intrusive_ptr<Link> link = Link::unit();
  EXPECT_EQ(module.forward({link}).toListRef()[0].toCustomClass<Link>(), link);
  EXPECT_EQ(link->length(), 3);
}

TEST(RelightClass, AListMayHoldAnotherClassUntilAnItemIsUsed) {
  torch::jit::Module module =
      module_of(R"(def forward(self, links: List[__torch__.torch.classes.chain.Link], reads: bool) -> int:
  if reads:
    count = (links[0]).length()
  else:
    count = torch.len(links)
  return count)");
  c10::impl::GenericList tallies(c10::AnyType::get());
  tallies.push_back(torch::make_custom_class<Tally>(torch::ones({1}), std::vector<std::string>()));
  EXPECT_EQ(module.forward({tallies, false}).toInt(), 1);
  EXPECT_THAT([&] { module.forward({tallies, true}); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("Tally")));
}

TEST(RelightLibrary, OneOutsideABlockTakesASchemaInParts) {
  static torch::Library library(torch::Library::FRAGMENT, "parts", std::nullopt, __FILE__, __LINE__);
  static int64_t total = 0;
  c10::FunctionSchema schema("count", "by", {c10::Argument("step", c10::IntType::get(), std::nullopt, 3)}, {});
  schema.setAliasAnalysis(c10::AliasAnalysisKind::CONSERVATIVE);
  library.def(schema, [](int64_t step) { total += step; });
  library.def(torch::schema("total() -> int", c10::AliasAnalysisKind::CONSERVATIVE), [] { return total; });
  torch::jit::Module module = module_of(R"(
def forward(self) -> int:
  ops.parts.count()
  ops.parts.count(10)
  return ops.parts.total())");
  EXPECT_EQ(module.forward({}).toInt(), 13);
  EXPECT_EQ(module.forward({}).toInt(), 26);
}

}  // namespace
}  // namespace libtorch_test
