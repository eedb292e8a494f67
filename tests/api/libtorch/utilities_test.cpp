#include <ATen/AccumulateType.h>
#include <ATen/OpMathType.h>
#include <ATen/Version.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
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

template <class Number>
Numbers limits_of() {
  using Limits = std::numeric_limits<Number>;
  return {Limits::lowest(), Limits::max(), Limits::min(), Limits::denorm_min(), Limits::epsilon(), Limits::infinity()};
}

TEST(LibtorchUtilities, NarrowFloatsHaveLimits) {
  EXPECT_EQ(limits_of<at::Half>(), (Numbers{-65504, 65504, 0x1p-14, 0x1p-24, 0x1p-10, INFINITY}));
  EXPECT_EQ(limits_of<at::BFloat16>(), (Numbers{-0x1.FEp127, 0x1.FEp127, 0x1p-126, 0x1p-133, 0x1p-7, INFINITY}));
  EXPECT_TRUE(std::isnan(static_cast<float>(std::numeric_limits<at::Half>::quiet_NaN())));
  EXPECT_EQ(static_cast<float>(at::Half(0x3C00, at::Half::from_bits())), 1);
}

TEST(LibtorchUtilities, ElementTypesAreRelated) {
  static_assert(std::is_same_v<at::opmath_type<at::BFloat16>, float> && std::is_same_v<at::opmath_type<int>, int>);
  static_assert(std::is_same_v<at::acc_type<float, false>, double> && std::is_same_v<at::acc_type<float, true>, float>);
  static_assert(std::is_same_v<at::acc_type<at::Half, false>, float> &&
                std::is_same_v<at::acc_type<int8_t, false>, int64_t>);
  EXPECT_TRUE(torch::can_cast(at::kLong, at::kChar) && torch::can_cast(at::kBool, at::kHalf));
  EXPECT_FALSE(torch::can_cast(at::kFloat, at::kLong) || torch::can_cast(at::kByte, at::kBool));
  EXPECT_FALSE(torch::can_cast(at::kComplexFloat, at::kDouble));
  EXPECT_EQ(torch::promote_types(at::kByte, at::kChar), at::kShort);
  EXPECT_EQ(c10::toRealValueType(at::kComplexDouble), at::kDouble);
  EXPECT_EQ(c10::toComplexType(at::kBFloat16), at::kComplexFloat);
  EXPECT_TRUE(c10::isReducedFloatingType(at::kHalf) && c10::isQIntType(at::kQUInt8) && !c10::isQIntType(at::kBFloat16));
  const auto bytes_of = [](at::ScalarType type) {
    // NOLINTNEXTLINE(readability-identifier-naming): `scalar_t` is the name that libtorch gives it.
    return AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(type, "bytes_of", [] { return sizeof(scalar_t); });
  };
  EXPECT_EQ(bytes_of(at::kComplexDouble), 16U);
}

TEST(LibtorchUtilities, BothPartsOfAComplexHalfAreDrawn) {
  const Tensor drawn = torch::rand({2000}, torch::kComplexHalf).to(torch::kComplexFloat);
  EXPECT_NEAR(torch::real(drawn).mean().item<double>(), 0.5, 0.1);
  EXPECT_NEAR(torch::imag(drawn).mean().item<double>(), 0.5, 0.1);
  EXPECT_NEAR(torch::randn({2000}, torch::kComplexHalf).to(torch::kComplexFloat).abs().square().mean().item<double>(),
              1, 0.3);
}

TEST(LibtorchUtilities, EachKindOfDeviceHasItsName) {
  EXPECT_EQ(c10::Device("opencl:1").type(), c10::DeviceType::OPENCL);
  EXPECT_EQ(c10::Device(c10::kMTIA).str(), "mtia");
  EXPECT_EQ(static_cast<int>(c10::kMeta), 14);
  EXPECT_EQ(static_cast<int>(c10::kPrivateUse1), 20);
}

TEST(LibtorchUtilities, AHandlerTakesTheWarningsOfItsThread) {
  struct Collector : c10::WarningHandler {
    void process(const c10::Warning& warning) override { text += warning.msg(); }
    std::string text;
  } collector;
  {
    const c10::WarningUtils::WarningHandlerGuard guard(&collector);
    TORCH_WARN("slow: ", 3);
  }
  EXPECT_EQ(collector.text, "slow: 3");
  EXPECT_NE(c10::WarningUtils::get_warning_handler(), &collector);
}

TEST(LibtorchUtilities, ModesPassToAnotherThread) {
  const torch::NoGradGuard no_gradients;
  const at::ThreadLocalState state;
  std::thread([&] {
    EXPECT_TRUE(at::GradMode::is_enabled());
    const at::ThreadLocalStateGuard guard(state);
    EXPECT_FALSE(at::GradMode::is_enabled());
  }).join();
}

TEST(LibtorchUtilities, AnOrderedDictKeepsItsOrder) {
  torch::OrderedDict<std::string, Tensor> dict{{"z", torch::ones({1})}};
  dict.insert("a", torch::zeros({2}));
  dict["z"] = dict["z"] * 2;
  EXPECT_THAT(dict.keys(), testing::ElementsAre("z", "a"));
  EXPECT_THAT(torch::cat(dict.values()), holds({3}, {2, 0, 0}));
  EXPECT_EQ(dict[1]->numel(), 2);
  EXPECT_EQ(dict.find("b"), nullptr);
  EXPECT_THAT([&] { dict.insert("a", Tensor()); }, fails_with("already defined"));
}

TEST(LibtorchUtilities, AStackGivesUpItsTop) {
  c10::Stack stack;
  torch::jit::push(stack, "kept", 1, 2.5, true);
  EXPECT_EQ(torch::jit::peek(stack, 0, 3).toInt(), 1);
  torch::jit::drop(stack, 1);
  int64_t count = 0;
  double rate = 0;
  torch::jit::pop(stack, count, rate);
  EXPECT_EQ(std::pair(count, rate), std::pair(int64_t{1}, 2.5));
  EXPECT_EQ(torch::jit::pop(stack).toStringRef(), "kept");
}

TEST(LibtorchUtilities, ChecksNameTheArgument) {
  const Tensor boxes = torch::ones({2, 4}).t();
  const Tensor scores = torch::ones({2}, torch::kDouble);
  const at::TensorArg first{boxes, "boxes", 1};
  const at::TensorArg second{scores, "scores", 2};
  at::checkDim("nms", first, 2);
  at::checkSize("nms", first, {4, 2});
  EXPECT_THAT([&] { at::checkAllContiguous("nms", {second, first}); }, fails_with("argument #1 'boxes'"));
  EXPECT_THAT([&] { at::checkAllSameType("nms", {first, second}); }, fails_with("argument #2 'scores'"));
}

TEST(LibtorchUtilities, ATensorTellsItsFormatAndItsHistory) {
  const Tensor picture = torch::ones({1, 3, 4, 4}).contiguous(at::MemoryFormat::ChannelsLast);
  EXPECT_EQ(picture.slice(3, 0, 2).suggest_memory_format(), at::MemoryFormat::ChannelsLast);
  EXPECT_EQ(picture.expect_contiguous()->suggest_memory_format(), at::MemoryFormat::Contiguous);
  EXPECT_FALSE(picture.is_nested());
  const Tensor x = torch::ones({2}, torch::requires_grad());
  EXPECT_TRUE((x * 2).grad_fn() != nullptr && x.grad_fn() == nullptr);

  std::array<int32_t, 4> numbers{1, 2, 3, 4};
  EXPECT_THAT(at::for_blob(numbers.data(), {2}).strides(std::vector<int64_t>{2}).options(torch::kInt).make_tensor(),
              holds({2}, {1, 3}));
  const int64_t dims[] = {0, 1};  // NOLINT(modernize-avoid-c-arrays): programs pass these.
  EXPECT_THAT(torch::ones({2, 3}).sum(dims), holds({}, {6}));
}

TEST(LibtorchUtilities, ItemsOfAConstantListHaveTheirMethods) {
  const c10::List<c10::IValue> names = net().attr("names").toList();
  EXPECT_EQ(names[1].toStringRef(), "b");
  EXPECT_TRUE(c10::IValue(names).isAliasOf(names) && !c10::IValue(names).isAliasOf(names.copy()));
  EXPECT_FALSE(c10::IValue().toOptionalStringRef());
}

}  // namespace
}  // namespace libtorch_test
