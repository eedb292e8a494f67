#include "runtime/ops/nested/ragged.h"
#include "tests/backends/kernels.h"

namespace relight::testing {
namespace {

constexpr const char* attention =
    "def forward(self, q: Tensor, k: Tensor) -> Tensor:\n  return torch.scaled_dot_product_attention(q, k, k)";

/// Sequences of `[heads, length, features]`, laid out as a projection leaves them.
Tensor sequences(const Dims& lengths, int64_t features, unsigned seed, DType dtype) {
  Tensors components;
  for (const Size length : lengths) components.push_back(random_tensor({length, 2, features}, seed++, dtype));
  return call<"aten::transpose.int">(nested::join(components, false), 1, 2);
}

TEST_P(Kernels, RaggedAttention) {
  const int64_t many = GetParam() == "cuda" ? 40 : 600;  // On the CPU, that takes several blocks and spans.
  std::vector<Tensors> calls;
  for (const DType dtype : {DType::Float, DType::Double}) {
    for (const auto& [queries, keys] :
         {std::pair<Dims, Dims>{{3, 0, 19, 1}, {5, 2, 70, 1}}, {{many, 7}, {9, many}}, {{4, 4}, {4, 4}}}) {
      const Tensor key = sequences(keys, 20, 10, dtype);
      calls.push_back({sequences(queries, 20, 1, dtype), key});
    }
  }
  expect_compiled(
      "torch.to_padded_tensor(torch.relu(torch.scaled_dot_product_attention(x[0], x[1], torch.narrow(x[1], 3, 1, "
      "17))), 0.)",
      {}, calls);
}

TEST_P(Kernels, RaggedAttentionWithoutKeysGivesZeros) {
  Session session = make_session(attention, {}, options());
  const Tensor result =
      session.forward({{sequences({2, 3}, 4, 1, DType::Float), sequences({0, 5}, 4, 2, DType::Float)}}).to_tensor();
  EXPECT_TRUE(is_close(nested::components_of(result)[0], full(Dims{2, 2, 4}, 0, DType::Float)));
}

TEST_P(Kernels, RaggedAttentionChecksItsOffsets) {
  if (GetParam() == "cuda") GTEST_SKIP() << "there it is made of gathers, which check their own indices";
  Session session = make_session(attention, {}, options());
  const auto error_with = [&](const std::string& offsets) {
    const Tensor x = nested::Ragged::packed(random_tensor({2, 6, 8}), tensor("Long(3)" + offsets), 2, 4).tensor();
    return error_of([&] { session.forward({{x, x}}); });
  };
  EXPECT_EQ(error_with("{0, 2, 6}"), "");
  for (const char* offsets : {"{0, 1, 6}", "{0, 2, 5}", "{1, 3, 6}", "{0, -9000000, 6}", "{0, 9000000, 6}"})
    EXPECT_NE(error_with(offsets), "") << offsets;
}

}  // namespace
}  // namespace relight::testing
