// The functions of `torch::nn::functional` that do more than pass their arguments on.
#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

namespace nnf = torch::nn::functional;
using torch::Tensor;

TEST(LibtorchFunctional, Activations) {
  const Tensor x = torch::tensor({-3.F, 1.F});
  EXPECT_THAT(nnf::softsign(x), holds({2}, {-0.75, 0.5}));
  EXPECT_THAT(nnf::tanhshrink(x), holds({2}, {-2.00495, 0.23841}));
  EXPECT_THAT(nnf::logsigmoid(x), holds({2}, {-3.04859, -0.31326}));
  EXPECT_THAT(nnf::softmin(x, 0), holds({2}, {0.98201, 0.01799}));
  EXPECT_THAT(nnf::selu(x), holds({2}, {-1.67057, 1.0507}));
  EXPECT_THAT(nnf::glu(x), holds({1}, {-2.19318}));
  EXPECT_THAT(nnf::dropout(x, nnf::DropoutFuncOptions().training(false)), holds({2}, {-3, 1}));
  nnf::hardtanh(x, nnf::HardtanhFuncOptions().max_val(0.5).inplace(true));
  EXPECT_THAT(x, holds({2}, {-1, 0.5}));
}

TEST(LibtorchFunctional, Windows) {
  const Tensor x = torch::tensor({{{1.F, 2.F, 4.F}}});
  const Tensor pair = torch::ones({1, 1, 2});
  EXPECT_THAT(nnf::conv1d(x, torch::ones({1, 1, 3}), nnf::Conv1dFuncOptions().padding(torch::kSame)),
              holds({1, 1, 3}, {3, 7, 6}));
  EXPECT_THAT(nnf::conv1d(x, pair, nnf::Conv1dFuncOptions().padding(1)), holds({1, 1, 4}, {1, 3, 6, 4}));
  EXPECT_THAT(nnf::conv2d(x[0].view({1, 1, 1, 3}), pair.view({1, 1, 1, 2}), nnf::Conv2dFuncOptions().padding({0, 1})),
              holds({1, 1, 1, 4}, {1, 3, 6, 4}));
  EXPECT_THAT(nnf::conv_transpose1d(x, pair, nnf::ConvTranspose1dFuncOptions().stride(2).dilation(3)),
              holds({1, 1, 8}, {1, 0, 2, 1, 4, 2, 0, 4}));
  EXPECT_THAT(nnf::adaptive_max_pool1d(x, nnf::AdaptiveMaxPool1dFuncOptions(2)), holds({1, 1, 2}, {2, 4}));
  EXPECT_THAT(nnf::fold(torch::ones({1, 2, 2}), nnf::FoldFuncOptions({1, 3}, {1, 2})), holds({1, 1, 1, 3}, {1, 2, 1}));
}

TEST(LibtorchFunctional, LookupsAndLosses) {
  const Tensor table = torch::tensor({{0.2F, 0.8F}, {0.5F, 0.4F}});
  EXPECT_THAT(nnf::embedding(torch::tensor({1}), table), holds({1, 2}, {0.5, 0.4}));
  EXPECT_THAT(nnf::nll_loss(table, torch::tensor({1, 0})), holds({}, {-0.65}));
  EXPECT_THAT(nnf::binary_cross_entropy(table[0], torch::tensor({0.F, 1.F})), holds({}, {0.22314}));
}

TEST(LibtorchFunctional, UnpackingRestoresTheOrder) {
  namespace rnn = torch::nn::utils::rnn;
  const Tensor batch = torch::tensor({{1.F, 9.F}, {2.F, 3.F}});
  const auto [padded, lengths] =
      rnn::pad_packed_sequence(rnn::pack_padded_sequence(batch, torch::tensor({1, 2}), true, false), true, -1, 3);
  EXPECT_THAT(padded, holds({2, 3}, {1, -1, -1, 2, 3, -1}));
  EXPECT_THAT(lengths, holds({2}, {1, 2}));
}

}  // namespace
}  // namespace libtorch_test
