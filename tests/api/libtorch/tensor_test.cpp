#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using namespace torch::indexing;
using torch::Tensor;
namespace fn = torch::nn::functional;

Tensor counting(at::IntArrayRef sizes) { return torch::arange(torch::empty(sizes).numel(), torch::kFloat).view(sizes); }

TEST(LibtorchTensor, FactoriesHeedOptions) {
  const Tensor x = torch::ones({2, 3}, torch::TensorOptions().dtype(torch::kFloat64).device("cpu").requires_grad(true));
  EXPECT_TRUE(x.dtype() == torch::kDouble && x.device() == torch::kCPU && x.requires_grad());
  EXPECT_EQ(torch::zeros(4, x.options()).scalar_type(), torch::kDouble);
  EXPECT_EQ(torch::zeros_like(x, torch::kInt).scalar_type(), torch::kInt);
  EXPECT_EQ(torch::randint(5, {2}).scalar_type(), torch::kLong);
  EXPECT_THAT(torch::arange(2, 5), holds({3}, {2, 3, 4}));
  EXPECT_THAT(torch::arange(0, 1, 0.5, torch::dtype(torch::kDouble)), holds({2}, {0, 0.5}));
  const auto last = torch::TensorOptions().memory_format(torch::MemoryFormat::ChannelsLast);
  EXPECT_EQ(torch::empty({1, 2, 3, 4}, last).strides(), at::IntArrayRef({24, 1, 8, 2}));
}

TEST(LibtorchTensor, TakesNumbersAndLists) {
  EXPECT_THAT(torch::tensor({{1, 2}, {3, 4}}), holds({2, 2}, {1, 2, 3, 4}));
  EXPECT_THAT(torch::tensor(2.5), holds({}, {2.5}));
  EXPECT_THAT(torch::tensor({2.5}), holds({1}, {2.5}));
  EXPECT_THAT(torch::tensor({{2.5}}), holds({1, 1}, {2.5}));
  EXPECT_THAT(torch::tensor(std::vector<float>{}), holds({0}, {}));
  EXPECT_EQ(torch::tensor({1, 2}).scalar_type(), torch::kLong);
  EXPECT_EQ(torch::tensor({true}).scalar_type(), torch::kBool);
  EXPECT_EQ(torch::tensor(Numbers{0.1}).scalar_type(), torch::kFloat);
  EXPECT_EQ(at::tensor(at::ArrayRef<double>(0.1)).scalar_type(), torch::kDouble);
  EXPECT_EQ(torch::tensor(Numbers{0.1}, torch::kDouble).item<double>(), 0.1);
  EXPECT_THAT([] { torch::tensor({{1, 2}, {3}}); }, fails_with("sub-lists"));
}

TEST(LibtorchTensor, FactoriesFollowTheDefaultType) {
  torch::set_default_dtype(caffe2::TypeMeta::Make<double>());
  const std::vector<Tensor> made{torch::rand({1}), torch::tensor(1.0F), torch::full({1}, 0.5), torch::arange(2)};
  torch::set_default_dtype(caffe2::TypeMeta::Make<float>());
  for (const int i : c10::irange(3)) EXPECT_EQ(made[i].scalar_type(), torch::kDouble);
  EXPECT_EQ(made[3].scalar_type(), torch::kLong);
}

TEST(LibtorchTensor, FromBlobSharesMemoryAndCallsItsDeleterLast) {
  std::array<float, 4> data{1, 2, 3, 4};
  EXPECT_THAT(torch::from_blob(data.data(), {2, 2}, {1, 2}), holds({2, 2}, {1, 3, 2, 4}));
  int deletions = 0;
  Tensor row = torch::from_blob(data.data(), {2, 2}, [&](void* /*data*/) { ++deletions; }, torch::kFloat32)[1];
  row *= 2;
  EXPECT_EQ(data[3], 8);
  EXPECT_EQ(deletions, 0);
  row.reset();
  EXPECT_EQ(deletions, 1);
  EXPECT_THAT(torch::from_blob(nullptr, {0, 3}) + 1, holds({0, 3}, {}));
}

TEST(LibtorchTensor, AssigningToATemporaryWrites) {
  Tensor x = torch::zeros({2, 2});
  x[0][1] = 5;
  x[1] = torch::tensor({6, 7});
  Tensor other = x[0];
  other = torch::ones({2});
  x[0][0] += 1;
  EXPECT_THAT(x, holds({2, 2}, {1, 5, 6, 7}));
}

TEST(LibtorchTensor, GivesElementsOfTheRightTypeOnly) {
  const Tensor x = counting({2, 3}).t();
  auto at = x.accessor<float, 2>();
  at[2][1] = 300;
  EXPECT_EQ(at[1][1], 4);
  EXPECT_EQ(x.max().item<int>(), 300);
  EXPECT_EQ(static_cast<float>(*x[1][0].to(torch::kHalf).data_ptr<at::Half>()), 1);
  EXPECT_EQ(torch::tensor(INT64_MAX).item<int64_t>(), INT64_MAX);
  EXPECT_THAT([&] { x.data_ptr<double>(); }, fails_with("expected scalar type Double but found Float"));
  EXPECT_THAT(([&] { x.accessor<float, 1>(); }), fails_with("expected 1 dims"));
  EXPECT_THAT([&] { x.item(); }, fails_with("6 elements"));
  EXPECT_THROW(x.max().item<int8_t>(), std::runtime_error);
}

TEST(LibtorchTensor, HasOperatorsAsFunctionsAndMethods) {
  const Tensor x = counting({2, 3});
  EXPECT_THAT(x.sum(0), holds({3}, {3, 5, 7}));
  EXPECT_THAT(torch::sum(x, {0, 1}, true), holds({1, 1}, {15}));
  EXPECT_THAT(x.std(1), holds({2}, {1, 1}));
  EXPECT_THAT(x.var(), holds({}, {3.5}));
  EXPECT_THAT(x.clamp({}, 1)[0], holds({3}, {0, 1, 1}));
  EXPECT_THAT(x[1].div(2, "floor"), holds({3}, {1, 2, 2}));
  EXPECT_THAT(x[0].where(x[0] > 0, x[1]), holds({3}, {3, 1, 2}));
  EXPECT_THAT(std::get<1>(x.max(1)), holds({2}, {2, 2}));
  EXPECT_THAT(torch::einsum("ij,ij->i", {x, x}), holds({2}, {5, 50}));
  EXPECT_THAT(torch::max_pool2d(x.view({1, 2, 3}), 2), holds({1, 1, 1}, {4}));
  EXPECT_THAT(torch::fft::rfft(torch::ones({2})).abs(), holds({2}, {2, 0}));
  EXPECT_THAT(12 / (1 + x[0]) - (2 - x[0]), holds({3}, {10, 5, 4}));
  EXPECT_THAT(~(x[0] == 1) & (2 > x[0]), holds({3}, {1, 0, 0}));
  Tensor out = torch::empty({0});
  EXPECT_EQ(&torch::add_out(out, x[0], x[1]), &out);
  EXPECT_THAT(out, holds({3}, {3, 5, 7}));
  EXPECT_THAT([&] { x.mm(x); }, fails_with(""));
}

TEST(LibtorchTensor, RefusesUndefinedTensors) {
  const Tensor none;
  EXPECT_EQ(none.numel(), 0);
  EXPECT_THAT([&] { none + 1; }, fails_with(""));
  EXPECT_THAT(torch::cat({torch::ones({1, 2}), none}), holds({1, 2}, {1, 1}));
  EXPECT_THAT(([&] { torch::stack({torch::ones({1}), none}); }), fails_with(""));
  EXPECT_THAT([&] { none.device(); }, fails_with(""));
  EXPECT_THAT(torch::linear(torch::ones({2}), torch::ones({1, 2}), none), holds({1}, {2}));
}

TEST(LibtorchTensor, IndexesAsPythonDoes) {
  const Tensor x = counting({2, 3, 2});
  const Tensor picks = torch::tensor({2, 0});
  EXPECT_THAT(x.index({-1, Slice(None, None, 2), None, 0}), holds({2, 1}, {6, 10}));
  EXPECT_THAT(x.index({"...", 1}), holds({2, 3}, {1, 3, 5, 7, 9, 11}));
  EXPECT_THAT(x.index({Slice(), picks, 0}), holds({2, 2}, {4, 0, 10, 6}));
  EXPECT_THAT(x.index({torch::tensor({0}), Slice(1), torch::tensor({1})}), holds({1, 2}, {3, 5}));
  EXPECT_THAT(x.index({x.select(2, 0) > 7, torch::tensor({1})}), holds({2}, {9, 11}));
  EXPECT_THAT(x.index({Ellipsis, x[0] > 4}), holds({2, 1}, {5, 11}));
  EXPECT_THAT(x.index({0, 0, true}), holds({1, 2}, {0, 1}));
  EXPECT_THAT(x[torch::tensor(1)][0], holds({2}, {6, 7}));
  EXPECT_THAT(([&] { x.index({0, 0, 0, 0}); }), fails_with("too many indices"));

  Tensor y = torch::zeros({2, 3});
  y.index_put_({0, picks}, 4).index_put_({1, Slice(1)}, torch::tensor({{5.0, 6.0}})).index_put_({y == 0}, -1);
  EXPECT_THAT(y, holds({2, 3}, {4, -1, 4, -1, 5, 6}));
}

TEST(LibtorchTensor, HasTheCommonFunctionsOfNn) {
  const Tensor x = torch::tensor({{{3.0, 4.0}}});
  EXPECT_THAT(fn::normalize(x, fn::NormalizeFuncOptions().dim(2)), holds({1, 1, 2}, {0.6, 0.8}));
  EXPECT_THAT(fn::softmax(x, fn::SoftmaxFuncOptions(1)), holds({1, 1, 2}, {1, 1}));
  EXPECT_THAT(fn::pad(x, fn::PadFuncOptions({1, 0}).mode(torch::kReflect)), holds({1, 1, 3}, {4, 3, 4}));
  EXPECT_THAT(fn::pad(x, fn::PadFuncOptions({0, 1}).value(9)), holds({1, 1, 3}, {3, 4, 9}));
  const auto linear =
      fn::InterpolateFuncOptions().size(std::vector<int64_t>{3}).mode(torch::kLinear).align_corners(true);
  EXPECT_THAT(fn::interpolate(x, linear), holds({1, 1, 3}, {3, 3.5, 4}));
  EXPECT_THAT(fn::interpolate(x, fn::InterpolateFuncOptions().scale_factor(Numbers{2})),
              holds({1, 1, 4}, {3, 3, 4, 4}));
  EXPECT_THAT(fn::conv1d(x, x, fn::Conv1dFuncOptions().padding(1)), holds({1, 1, 3}, {12, 25, 12}));
  EXPECT_THAT(fn::avg_pool1d(x, fn::AvgPool1dFuncOptions(2)), holds({1, 1, 1}, {3.5}));
  EXPECT_THAT(torch::data::transforms::Normalize<>({1}, {2})(x), holds({1, 1, 2}, {1, 1.5}));
  EXPECT_THAT(fn::mse_loss(x, x - 2, torch::kSum), holds({}, {8}));
}

TEST(LibtorchTensor, PadsAndPacksSequences) {
  namespace rnn = torch::nn::utils::rnn;
  const Tensor padded = rnn::pad_sequence({torch::tensor({1.0}), torch::tensor({2.0, 3.0})}, true);
  const rnn::PackedSequence packed = rnn::pack_padded_sequence(padded, torch::tensor({1, 2}), true, false);
  EXPECT_THAT(packed.data(), holds({3}, {2, 1, 3}));
  EXPECT_THAT(packed.unsorted_indices(), holds({2}, {1, 0}));
}

TEST(LibtorchTensor, DrawsAsLibtorchDoes) {
  torch::manual_seed(0);
  EXPECT_THAT(torch::rand({2}), holds({2}, {0.4963, 0.7682}));
  EXPECT_THAT(torch::rand({2}, at::detail::createCPUGenerator(0)), holds({2}, {0.4963, 0.7682}));
}

TEST(LibtorchTensor, Prints) {
  EXPECT_EQ(c10::str(torch::tensor(1.5)), "1.5\n[ CPUFloatType{} ]");
  EXPECT_EQ(c10::str(torch::tensor({1, 20})), "  1\n 20\n[ CPULongType{2} ]");
  EXPECT_EQ(c10::str(torch::tensor({1e-3, 2e-3})), "0.001 *\n 1.0000\n 2.0000\n[ CPUFloatType{2} ]");
  EXPECT_EQ(c10::str(torch::tensor({1e-5, 1.0})), " 1.0000e-05\n 1.0000e+00\n[ CPUFloatType{2} ]");
  EXPECT_EQ(c10::str(counting({2, 2, 2})),
            "(1,.,.) = \n 0  1\n  2  3\n\n(2,.,.) = \n 4  5\n  6  7\n[ CPUFloatType{2,2,2} ]");
  EXPECT_THAT(c10::str(counting({2, 11}) / 2),
              testing::EndsWith(
                  "\n\nColumns 9 to 11  4.0000   4.5000   5.0000\n  9.5000  10.0000  10.5000\n[ CPUFloatType{2,11} ]"));
  EXPECT_THAT(c10::str(torch::quantize_per_tensor(torch::tensor({1.5}), 0.5, 0, torch::kQUInt8)),
              testing::StartsWith(" 1.5000\n[ QuantizedCPUQUInt8Type{1}"));
  EXPECT_EQ(c10::str(torch::zeros({2, 0}), Tensor()), "[ CPUFloatType{2,0} ][ Tensor (undefined) ]");
  const Tensor x = torch::ones({1, 2}, torch::kLong);
  EXPECT_EQ(
      c10::str(x.sizes(), x.sizes().vec(), ' ', x.scalar_type(), ' ', x.dtype(), ' ', x.device(), ' ', x.layout()),
      "[1, 2]1 2 Long long int cpu Strided");
  EXPECT_EQ(c10::str(torch::Device("cuda:1"), ' ', torch::kCUDA, ' ', at::Scalar(2.5), ' ', at::Scalar(true)),
            "cuda:1 cuda 2.5 true");
  EXPECT_EQ(c10::str(x.options()),
            "TensorOptions(dtype=long int, device=cpu, layout=Strided, requires_grad=false (default), "
            "pinned_memory=false (default), memory_format=(nullopt))");
}

TEST(RelightTensor, RefusesWhatItCannotHold) {
  EXPECT_FALSE(torch::cuda::is_available());
  EXPECT_THAT([] { torch::ones({1}).cuda(); }, fails_with("reach only the CPU"));
  EXPECT_THAT([] { torch::ones({1}, torch::kCUDA); }, fails_with("reach only the CPU"));
  EXPECT_THAT([] { net().to(torch::kCUDA); }, fails_with("reach only the CPU"));
  EXPECT_THAT([] { torch::ones({1}, torch::kBits16); }, fails_with(""));
  EXPECT_THAT([] { torch::from_blob(nullptr, {1}); }, fails_with("null"));
}

}  // namespace
}  // namespace libtorch_test
