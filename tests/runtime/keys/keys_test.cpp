#include "api/graph_model.h"
#include "ir/printer.h"
#include "runtime/extension.h"
#include "runtime/keys/tracer.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr Device gpu{DeviceType::CUDA, 0};
constexpr Device meta{DeviceType::Meta};
constexpr Device accelerator{DeviceType::PrivateUse1};

Tensor ones_on(Device device, const Dims& sizes) {
  return call<"aten::ones">(sizes, std::nullopt, std::nullopt, device);
}

TEST(MetaDevice, GivesSizesWithoutAllocating) {
  const Tensor huge = ones_on(meta, {int64_t{1} << 20, int64_t{1} << 20});
  const Tensor result = call<"aten::softmax.int">(matmul(huge, call<"aten::slice.Tensor">(huge, 1, 0, 3)), -1);
  EXPECT_EQ(to_string(result), "Float(1048576, 3)");
  EXPECT_EQ(result.device(), meta);
  EXPECT_FALSE(result.has_data());
  EXPECT_EQ(call<"aten::to.prim_Device">(tensor("Float(1){1}"), meta).device(), meta);
  EXPECT_THAT(error_of([&] { call<"aten::nonzero">(result); }), HasSubstr("aten::nonzero needs elements"));
}

TEST(FakeTensors, KeepTheirDeviceAndCheckIt) {
  const Tensor x = Tensor::fake(DType::Half, Geometry::contiguous({2, 3}), gpu);
  const Tensor y = call<"aten::t">(x * Tensor::scalar(2, DType::Float));
  EXPECT_TRUE(y.is_fake());
  EXPECT_EQ(y.device(), gpu);
  EXPECT_EQ(to_string(y), "Half(3, 2)");
  EXPECT_EQ(call<"aten::relu_">(y).identity(), y.identity());
  EXPECT_EQ(call<"aten::cpu">(y).device(), Device());
  EXPECT_EQ(call<"aten::to.dtype">(y, DType::Float).device(), gpu);
  EXPECT_THAT(error_of([&] { x + tensor("Half(3){1, 2, 3}"); }), HasSubstr("found cuda:0 and cpu"));

  const IncludeKeys faking({DispatchKey::Fake});
  EXPECT_TRUE(ones_on(gpu, {2}).is_fake());
  EXPECT_EQ(ones_on(gpu, {2}).device(), gpu);
}

TEST(LazyViews, ShareMemoryInBothDirections) {
  const Tensor z = tensor("ComplexFloat(2){1+2j, 3-4j}");
  const auto conjugate = call<"aten::conj">(z);
  const auto imaginary = call<"aten::imag">(conjugate);
  EXPECT_TRUE(conjugate.is_conj() && imaginary.is_neg());
  EXPECT_EQ(conjugate.storage(), z.storage());
  EXPECT_FALSE(call<"aten::conj">(conjugate).is_conj());
  EXPECT_TRUE(is_close(conjugate * z, "ComplexFloat(2){5+0j, 25+0j}"));
  EXPECT_EQ(item(select(imaginary, 0, 1)).to_double(), 4);

  call<"aten::add_.Scalar">(imaginary, 1);
  EXPECT_TRUE(is_close(z, "ComplexFloat(2){1+1j, 3-5j}"));
  call<"aten::mul_.Scalar">(conjugate, Complex(0, 1));
  EXPECT_TRUE(is_close(z, "ComplexFloat(2){1-1j, -5-3j}"));
  EXPECT_TRUE(is_close(call<"aten::resolve_conj">(conjugate), "ComplexFloat(2){1+1j, -5+3j}"));
  EXPECT_THAT(error_of([&] { call<"aten::view_as_real">(conjugate); }), HasSubstr("resolve_conj"));
}

TEST(LazyViews, MeanTheSameAtEveryLevel) {
  for (const int level : {0, 1, 2}) {
    Session session = make_session(
        R"(
def forward(self, x) -> Tuple[Tensor, Tensor, Tensor]:
  y = torch.mul(x, 1)
  view = torch.conj(y)
  torch.mul_(y, 2)
  before = torch.add(self.last, torch.conj(self.weight))
  self.last = view
  return (view, torch.add(torch.imag(view), 1), torch.sub(before, self.weight)))",
        {{"weight", tensor("ComplexFloat(1){0+1j}")}, {"last", tensor("ComplexFloat(1){0+0j}")}}, {.opt_level = level});
    const Inputs inputs{{tensor("ComplexFloat(1){1+3j}")}};
    const IValue first = session.forward(inputs);
    EXPECT_TRUE(is_close(first.items()[0].to_tensor(), "ComplexFloat(1){2-6j}"));
    EXPECT_TRUE(is_close(first.items()[1].to_tensor(), "Float(1){-5}"));
    EXPECT_TRUE(is_close(first.items()[2].to_tensor(), "ComplexFloat(1){0-2j}"));
    EXPECT_TRUE(is_close(Session(session).forward(inputs).items()[2].to_tensor(), "ComplexFloat(1){2-8j}"));
  }
}

/// Its memory holds each byte inverted, so that reading it as the host's gives wrong results.
Registration install_backend() {
  Library library("relight", DispatchKey::PrivateUse1);
  library.impl("allocate", [](int64_t bytes, Device device) {
    return Tensor(Storage::allocate(bytes), DType::Byte, Geometry::contiguous({bytes}), device);
  });
  library.impl("copy_bytes", [](const Tensor& to, const Tensor& from) {
    for (int64_t i = 0; i < to.numel(); ++i)
      to.bytes()[i] = to.device() == from.device() ? from.bytes()[i] : ~from.bytes()[i];
  });
  return library.fallback(cpu_fallback).install();
}

TEST(Backends, NeedOnlyMemoryAndAFallback) {
  EXPECT_THAT(error_of([] { ones_on(accelerator, {2}); }), HasSubstr("no kernel for PrivateUse1"));
  const Registration backend = install_backend();
  const Tensor x = ones_on(accelerator, {2, 2});
  call<"aten::mul_.Scalar">(call<"aten::select.int">(x, 1, 1), 3);
  const Tensor y = call<"aten::cat">(Tensors{matmul(x, x), call<"aten::zeros_like">(x)}, 1);
  EXPECT_EQ(y.device(), accelerator);
  EXPECT_TRUE(is_close(call<"aten::cpu">(y), "Float(2, 4){4, 12, 0, 0, 4, 12, 0, 0}"));
  EXPECT_EQ(item(call<"aten::sum">(y)).to_double(), 32);
}

TEST(Backends, ServeModelsAtEveryLevel) {
  const Registration backend = install_backend();
  for (const int level : {0, 1, 2}) {
    Session session = make_session(R"(
def forward(self, x) -> Tuple[Tensor, Tensor]:
  y = torch.to(torch.relu(x), torch.device("privateuseone"))
  z = torch.add(y, torch.ones([2], device=torch.device("privateuseone")))
  return (z, torch.mul(torch.cpu(z), 2)))",
                                   {}, {.opt_level = level});
    const IValue results = session.forward({{tensor("Float(2){-1, 2}")}});
    EXPECT_EQ(results.items()[0].to_tensor().device(), accelerator);
    EXPECT_TRUE(is_close(results.items()[1].to_tensor(), "Float(2){2, 6}"));
  }
}

Tensor gated(const Tensor& x, const Tensor& weight) {
  const auto halves = call<"aten::chunk", Tensors>(call<"aten::linear">(x, weight), 2, -1);
  const Tensor total = Tensor::scalar(1, DType::Float);
  call<"aten::add_.Tensor">(total, call<"aten::sum">(halves[1]));
  return std::get<0>(call<"aten::max.dim", std::tuple<Tensor, Tensor>>(halves[0] * sigmoid(halves[1]), -1)) * total;
}

TEST(Tracing, GivesAGraphThatRepeatsTheCalls) {
  const Tensor weight = random_tensor({4, 3});
  const Tensor example = random_tensor({2, 3}, 1);
  const std::shared_ptr<Graph> graph = trace({example}, [&] { return gated(example, weight); });
  EXPECT_THAT(to_string(*graph), AllOf(HasSubstr("aten::linear"), HasSubstr("aten::chunk"), Not(HasSubstr("matmul"))));

  const Tensor x = random_tensor({5, 3}, 2);
  for (const int level : {0, 1, 2}) {
    Session session(model_of(*graph, {.opt_level = level}));
    for (int calls = 0; calls < 2; ++calls) EXPECT_TRUE(is_close(session.forward({{x}}).to_tensor(), gated(x, weight)));
  }
}

TEST(Tracing, RefusesAViewThatItDidNotSee) {
  const Tensor x = random_tensor({2, 3});
  EXPECT_THAT(error_of([&] { trace({x}, [&] { return exp(select(x, 0, 1)); }); }),
              HasSubstr("taken without the dispatcher"));
}

}  // namespace
}  // namespace relight::testing
