// Machine code is shared between shapes, and between processes through the cache.

#include <cstdlib>
#include <fstream>

#include "backends/codegen/code_cache.h"
#include "tests/support/models.h"

namespace relight::testing {
namespace {

namespace fs = std::filesystem;

/// `sizes_for` maps a batch size and a length to the input's sizes.
void expect_no_code_after_five_shapes(const std::string& source, const Attributes& weights,
                                      const std::function<Dims(int, int)>& sizes_for) {
  Session session = make_session(source, weights);
  Session reference = make_session(source, weights, {.opt_level = 0});
  const auto run = [&](int batch, int length) {
    const Inputs inputs{{random_tensor(sizes_for(batch, length))}};
    EXPECT_TRUE(is_close(session.forward(inputs).to_tensor(), reference.forward(inputs).to_tensor(), 1e-4));
  };
  for (const auto& [batch, length] : {std::pair{1, 8}, {2, 13}, {1, 40}, {4, 32}, {3, 21}}) run(batch, length);
  const CompileStatistics warm = session.model()->statistics();
  ASSERT_GT(warm.kernels, 0);

  for (int i = 0; i < 20; ++i) run(1 + i % 7, 9 + 2 * i);
  EXPECT_EQ(session.model()->statistics().plans, warm.plans + 20);
  EXPECT_EQ(session.model()->statistics().kernels, warm.kernels);
}

TEST(NewShapes, CompileNothingForATransformerBlock) {
  expect_no_code_after_five_shapes(R"(
def forward(self, x) -> Tensor:
  packed = torch.view(torch.linear(x, self.qkv), [torch.size(x, 0), -1, 3, 2, 16])
  q, k, v = torch.unbind(torch.permute(packed, [2, 0, 3, 1, 4]))
  heads = torch.scaled_dot_product_attention(q, k, v)
  y = torch.layer_norm(torch.add(x, torch.flatten(torch.transpose(heads, 1, 2), 2)), [32])
  return torch.add(y, torch.linear(torch.gelu(torch.linear(y, self.up)), self.down)))",
                                   {{"qkv", random_tensor({96, 32}, 1)},
                                    {"up", random_tensor({64, 32}, 2)},
                                    {"down", random_tensor({32, 64}, 3, DType::Float, 0.1)}},
                                   [](int batch, int length) { return Dims{batch, length, 32}; });
}

TEST(NewShapes, TakeAnotherAlgorithmWithoutACaptureAndKeepTheirBits) {
  const std::string source = R"(
def forward(self, x) -> Tensor:
  y = torch.relu(torch.conv2d(x, self.w, self.b, [1, 1], [1, 1]))
  return torch.add(torch.conv2d(y, self.w, None, [1, 1], [1, 1]), y))";
  const Attributes weights{{"w", random_tensor({128, 128, 3, 3}, 1, DType::Float, 0.05)},
                           {"b", random_tensor({128}, 2)}};
  Session reference = make_session(source, weights, {.opt_level = 0});
  for (const auto& [first_side, second_side] : {std::pair{2, 40}, {40, 2}}) {
    Session session = make_session(source, weights);
    const auto run = [&](int side) {
      const Inputs inputs{{random_tensor({1, 128, side, side})}};
      const Tensor result = session.forward(inputs).to_tensor();
      EXPECT_TRUE(is_close(result, reference.forward(inputs).to_tensor(), 5e-4));
      return result;
    };
    const Tensor first = run(first_side);
    const CompileStatistics before = session.model()->statistics();
    run(second_side);
    EXPECT_GT(session.model()->statistics().kernels, before.kernels);
    EXPECT_EQ(session.model()->statistics().captures, before.captures);
    EXPECT_TRUE(is_close(run(first_side), first, 0));
  }
}

TEST(NewShapes, CompileNothingForAConvolutionalNetwork) {
  expect_no_code_after_five_shapes(R"(
def forward(self, x) -> Tensor:
  y = torch.max_pool2d(torch.relu(torch.conv2d(x, self.stem, None, [1, 1], [1, 1])), [2, 2])
  z = torch.relu_(torch.add(torch.conv2d(y, self.block, None, [1, 1], [1, 1]), y))
  return torch.linear(torch.flatten(torch.adaptive_avg_pool2d(z, [1, 1]), 1), self.head))",
                                   {{"stem", random_tensor({16, 3, 3, 3}, 1)},
                                    {"block", random_tensor({16, 16, 3, 3}, 2, DType::Float, 0.1)},
                                    {"head", random_tensor({10, 16}, 3)}},
                                   [](int batch, int length) { return Dims{batch, 3, length, length + 2}; });
}

void add(const CodeCache& cache, std::string_view content, std::string_view code) {
  cache.reserve(content);
  cache.fill(content, code);
}

class Cache : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string name = ::testing::TempDir() + "relight-XXXXXX";
    ASSERT_TRUE(mkdtemp(name.data()));
    folder = name;
  }
  void TearDown() override { fs::remove_all(folder); }

  fs::path folder;
};

TEST_F(Cache, FindsCodeByItsContent) {
  add(CodeCache(folder), "source", "machine\ncode");
  EXPECT_EQ(CodeCache(folder).find("source"), "machine\ncode");
  EXPECT_EQ(CodeCache(folder).find("other source"), std::nullopt);
}

TEST_F(Cache, IgnoresAndReplacesADamagedEntry) {
  const CodeCache cache(folder);
  add(cache, "source", "code");
  const fs::path entry = *fs::directory_iterator(folder);
  for (const uintmax_t size : {fs::file_size(entry) + 1, fs::file_size(entry) - 1, uintmax_t{0}}) {
    fs::resize_file(entry, size);
    EXPECT_EQ(cache.find("source"), std::nullopt);
    add(cache, "source", "code");
    EXPECT_EQ(cache.find("source"), "code");
  }
}

TEST_F(Cache, FillsOnlyWhatIsReserved) {
  const CodeCache cache(folder);
  cache.fill("source", "code");
  EXPECT_TRUE(fs::is_empty(folder));
  cache.reserve("source");
  EXPECT_EQ(cache.find("source"), std::nullopt);
  cache.fill("source", "code");
  cache.reserve("source");
  EXPECT_EQ(cache.find("source"), "code");
}

TEST_F(Cache, DoesWithoutAFolderThatCannotBeWritten) {
  std::ofstream(folder / "file") << "Not even root can make a folder in a file.";
  const CodeCache cache(folder / "file" / "cache");
  add(cache, "source", "code");
  cache.prune();
  EXPECT_EQ(cache.find("source"), std::nullopt);
}

}  // namespace
}  // namespace relight::testing
