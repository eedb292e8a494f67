#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using torch::Tensor;

Tensor shift(const Tensor& x, int64_t by) {
  TORCH_CHECK(by >= 0, "cannot shift by ", by);
  Tensor result = torch::zeros_like(x);
  // NOLINTNEXTLINE(readability-identifier-naming): the macro defines `scalar_t`.
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "shift", [&] {
    const auto from = x.accessor<scalar_t, 1>();
    for (int64_t i = by; i < x.size(0); ++i) result.data_ptr<scalar_t>()[i] = from[i - by];
  });
  return result;
}

TORCH_LIBRARY(libtorch_test, library) {
  library.def("shift(Tensor x, int by=1) -> Tensor");
  library.def("powers", [](const Tensor& x, const std::vector<double>& exponents) {
    return std::make_tuple(x.pow(exponents[0]), static_cast<int64_t>(exponents.size()));
  });
}

TORCH_LIBRARY_IMPL(libtorch_test, CPU, library) { library.impl("shift", TORCH_FN(shift)); }

TEST(LibtorchLibrary, ModelsCallAProgramsKernels) {
  torch::jit::Module module = module_of(R"(def forward(self, x: Tensor, by: int) -> Tensor:
  return torch.add(ops.libtorch_test.shift(torch.mul(x, 2), by), 1))");
  EXPECT_THAT(module.forward({torch::ones({3}), 1}).toTensor(), holds({3}, {1, 3, 3}));
  EXPECT_THAT(module.forward({torch::ones({4}), 2}).toTensor(), holds({4}, {1, 1, 3, 3}));
  EXPECT_THAT(([&] { module.forward({torch::ones({3}), -1}); }),
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("cannot shift by -1")));
}

TEST(LibtorchLibrary, GradientsFlowThroughAKernelThatCallsOperators) {
  torch::jit::Module module = module_of(R"(def forward(self, x: Tensor) -> Tensor:
  y, count = ops.libtorch_test.powers(torch.add(x, 1), [2., 0., 0.])
  return torch.mul(y, count))");
  const Tensor x = torch::tensor(1.0, torch::requires_grad());
  const Tensor y = module.forward({x}).toTensor();
  y.backward();
  EXPECT_THAT(y, holds({}, {12}));
  EXPECT_THAT(x.grad(), holds({}, {12}));
}

TEST(LibtorchLibrary, ProgramsCallOperatorsByName) {
  const c10::OperatorHandle op = c10::Dispatcher::singleton().findSchemaOrThrow("libtorch_test::shift", "");
  EXPECT_THAT(op.typed<decltype(shift)>().call(torch::ones({2}), 1), holds({2}, {0, 1}));
  std::vector<c10::IValue> stack{"below", torch::ones({2}), 0};
  op.callBoxed(stack);
  ASSERT_EQ(stack.size(), 2);
  EXPECT_THAT(stack[1].toTensor(), holds({2}, {1, 1}));
}

}  // namespace
}  // namespace libtorch_test
