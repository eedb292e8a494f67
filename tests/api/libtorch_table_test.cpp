// The table of docs/cpp.md: that it compiles as the page has it, and what its calls do.
#include <gtest/gtest.h>

#include <array>
#include <fstream>

#include "api/session.h"

namespace relight {
namespace {

/// It only has to compile, with variables of the types that a program for libtorch has.
[[maybe_unused]] void use_table(const std::string& path, float* data, const Dims& sizes, const Tensor& x,
                                const Tensor& y, const IValue& result, const std::shared_ptr<const Model>& model,
                                Session& session, const std::string& contents, size_t bytes) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-value"
#include "libtorch_table.inc"
#pragma GCC diagnostic pop
}

class LibtorchTable : public testing::Test {
 protected:
  static int64_t digit_in(const IValue& result) {
    const Tensor y = result.to_dict().find("digit")->to_tensor();
    return *y.data<int64_t>();
  }

  /// A picture of a 7.
  Tensor picture() {
    const std::array<std::string_view, 5> glyph{"###", "..#", ".#.", ".#.", ".#."};
    for (int i = 0; i < 10 * 6; ++i) pixels[(i / 6 * 12) + (i % 6) + 15] = glyph[i / 12][i % 6 / 2] == '#' ? 1 : 0;
    const auto storage = std::make_shared<Storage>(reinterpret_cast<std::byte*>(pixels.data()), sizeof pixels, nullptr);
    return {storage, DType::Float, Geometry::contiguous({1, 1, 12, 12})};
  }

  std::array<float, 144> pixels{};
  std::string path = DIGITS_MODEL;
  Tensor x = picture();
};

TEST_F(LibtorchTable, Loading) {
  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  for (const auto& model : {Model::load_bytes(bytes), Model::load(path, {.threads = 2})}) {
    EXPECT_EQ(digit_in(Session(model).forward({{x}})), 7);
    EXPECT_TRUE(model->metadata().extra_files.empty());
  }
}

TEST_F(LibtorchTable, Calling) {
  Session session(Model::load(path));
  session.prepare({"forward"}, {{x}});
  EXPECT_EQ(digit_in(session.forward({{x}})), 7);
  EXPECT_EQ(digit_in(session.forward({.keywords = {{"pictures", x}}})), 7);
  EXPECT_EQ(session.call({"scores", "forward"}, {{x}}).to_tensor().sizes(), (Dims{1, 10}));
  EXPECT_EQ(session.value_and_grad({"forward"}, {{x}}).gradient.sizes(), x.sizes());
  EXPECT_THROW(session.forward({}), Error);
}

TEST_F(LibtorchTable, State) {
  Session session(Model::load(path));
  session.set_attribute({"training"}, true);
  const Session copy(session);
  session.set_training({}, false);
  EXPECT_FALSE(session.attribute({"training"}).to_bool());
  EXPECT_TRUE(copy.attribute({"training"}).to_bool());
}

TEST_F(LibtorchTable, Values) {
  const Dims sizes{2, 3};
  EXPECT_EQ(Tensor::empty(DType::Float, sizes).strides(), (Dims{3, 1}));
  const IValue result = IValue::tuple({x, 1});
  EXPECT_EQ(result.items()[1].to_int(), 1);
}

}  // namespace
}  // namespace relight
