#include <ATen/Version.h>
#include <c10/util/env.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/autograd/profiler.h>

#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using torch::Tensor;

TEST(LibtorchUtilities, ReadsAMemberOfAnArchive) {
  std::istringstream archive(net_archive());
  caffe2::serialize::PyTorchStreamReader reader(&archive);
  EXPECT_THAT(reader.getAllRecords(), testing::Contains("extra/note"));
  EXPECT_TRUE(reader.hasRecord("extra/note") && !reader.hasRecord("extra/other"));
  const std::tuple<at::DataPtr, size_t> note = reader.getRecord("extra/note");
  EXPECT_EQ(std::string(static_cast<char*>(std::get<0>(note).get()), std::get<1>(note)), "hello");
  EXPECT_THAT([&] { reader.getRecord("extra/other"); }, fails_with("extra/other"));
  EXPECT_THAT([] { caffe2::serialize::PyTorchStreamReader("missing.pt"); }, fails_with("missing.pt"));
}

TEST(LibtorchUtilities, ReadsTheEnvironment) {
  EXPECT_EQ(c10::utils::check_env("LIBTORCH_TEST_FLAG"), std::nullopt);
  setenv("LIBTORCH_TEST_FLAG", "0", 1);
  EXPECT_EQ(c10::utils::check_env("LIBTORCH_TEST_FLAG"), false);
  setenv("LIBTORCH_TEST_FLAG", "1", 1);
  EXPECT_EQ(c10::utils::check_env("LIBTORCH_TEST_FLAG"), true);
  unsetenv("LIBTORCH_TEST_FLAG");
  EXPECT_FALSE(c10::utils::has_env("LIBTORCH_TEST_FLAG"));
}

TEST(LibtorchUtilities, ComputesWithSizes) {
  const Tensor x = torch::zeros({2, 3});
  at::DimVector sizes(x.sizes());
  sizes.push_back(1);
  EXPECT_EQ(c10::multiply_integers(sizes), 6);
  EXPECT_EQ(x.view(sizes).dim(), 3);
  EXPECT_EQ(c10::maybe_wrap_dim(-1, 3), 2);
  EXPECT_THAT([] { c10::maybe_wrap_dim(3, 3); }, fails_with("out of range"));
  const auto count = [](int64_t begin, int64_t end, int64_t start) { return start + end - begin; };
  EXPECT_EQ(at::parallel_reduce(2, 9, at::internal::GRAIN_SIZE, int64_t{0}, count, std::plus<>()), 7);
}

TEST(LibtorchUtilities, DispatchesOnMoreTypes) {
  const Tensor x = torch::ones({2}, torch::kHalf);
  // NOLINTBEGIN(readability-identifier-naming): the macros define `scalar_t` and `index_t`.
  AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "grow",
                             [&] { x.packed_accessor32<scalar_t, 1>()[1] += 2; });
  const auto width_of = [](at::ScalarType type) {
    return AT_DISPATCH_INDEX_TYPES(type, "width", [] { return sizeof(index_t); });
  };
  // NOLINTEND(readability-identifier-naming)
  EXPECT_THAT(x, holds({2}, {1, 3}));
  EXPECT_EQ(width_of(at::kInt), 4);
  EXPECT_THAT([&] { width_of(at::kFloat); }, fails_with("not implemented for 'Float'"));
}

TEST(LibtorchUtilities, ContainersTakeWhatProgramsGiveThem) {
  const c10::Dict<std::string, Tensor> dict;
  dict.insert(std::string_view("a"), torch::zeros({1}));
  dict.insert_or_assign(std::string_view("a"), torch::ones({1}));
  EXPECT_THAT(torch::cat(c10::List<Tensor>({dict.at("a"), torch::zeros({1})})), holds({2}, {1, 0}));

  torch::jit::Stack stack;
  torch::jit::push(stack, 1, std::vector<int64_t>{2, 3});
  EXPECT_THAT((torch::jit::pop(stack).to<std::array<int64_t, 2>>()), testing::ElementsAre(2, 3));
  EXPECT_EQ(stack.size(), 1);
  EXPECT_EQ(std::unordered_set<torch::Device>({torch::kCPU, torch::kCUDA, torch::kCPU}).size(), 2);
}

TEST(LibtorchUtilities, AppliesAFunctionToAllModules) {
  int count = 0;
  net().apply([&](torch::jit::Module& /*part*/) { ++count; });
  EXPECT_EQ(count, 2);
}

TEST(RelightUtilities, TheProfilerThrowsOnlyWhenItStarts) {
  RECORD_FUNCTION("step", std::vector<c10::IValue>());
  const torch::profiler::impl::ProfilerConfig config(torch::profiler::impl::ProfilerState::KINETO, false);
  EXPECT_THAT([&] { torch::autograd::profiler::enableProfiler(config, {}); }, fails_with("relight profile"));
  EXPECT_THAT(at::show_config(), testing::HasSubstr("Relight"));
}

}  // namespace
}  // namespace libtorch_test
