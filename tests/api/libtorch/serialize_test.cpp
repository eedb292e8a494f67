// Archives that a program puts together, and sources of archives that it supplies.
#include <caffe2/serialize/inline_container.h>
#include <caffe2/serialize/istream_adapter.h>
#include <torch/csrc/jit/mobile/import.h>
#include <torch/csrc/jit/mobile/module.h>

#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using testing::ElementsAre;

TEST(LibtorchBuiltModule, ItIsSavedWithItsParts) {
  torch::jit::Module first("Part");
  first.register_buffer("mean", torch::tensor({1.F, 2.F}));
  torch::jit::Module second("Part");
  second.register_attribute("label", c10::StringType::get(), "two");
  torch::jit::Module whole("Whole");
  whole.register_parameter("weight", torch::tensor({3.F}), false);
  whole.register_attribute("steps", c10::IntType::get(), 4);
  whole.register_attribute("steps", c10::IntType::get(), 5);
  whole.register_module("first", first);
  whole.register_module("second", second);

  std::stringstream file;
  whole.save(file);
  const torch::jit::Module loaded = torch::jit::load(file);
  EXPECT_EQ(loaded.type()->name()->qualifiedName(), "__torch__.Whole");
  EXPECT_EQ(loaded.attr("steps").toInt(), 5);
  EXPECT_THAT(*loaded.parameters().begin(), holds({1}, {3}));
  EXPECT_EQ((*loaded.named_buffers().begin()).name, "first.mean");
  EXPECT_EQ(loaded.attr("second").toModule().attr("label").toStringRef(), "two");
}

TEST(RelightBuiltModule, CodeAndNewAttributesDoNotMix) {
  torch::jit::Module module = net();
  EXPECT_THAT([&] { module.register_buffer("more", torch::ones({1})); }, fails_with("only a module without code"));
  EXPECT_THAT([&] { torch::jit::Module("Outer").register_module("net", module); }, fails_with("since it has code"));
  EXPECT_THAT([&] { torch::jit::Module("Outer").register_attribute("a", c10::IntType::get(), "text"); },
              fails_with("must be int"));
  module.register_buffer("total", torch::ones({2}));
  EXPECT_THAT(module.attr("total").toTensor(), holds({2}, {1, 1}));
}

TEST(LibtorchArchive, ValuesComeBackUnderTheirKeys) {
  torch::serialize::OutputArchive inner;
  inner.write("count", torch::tensor({7}), true);
  torch::serialize::OutputArchive out;
  out.write("width", 0.25);
  out.write("activation", std::string("tanh"));
  out.write("weights", torch::tensor({1.F, 2.F}, torch::requires_grad()));
  out.write("inner", inner);
  std::stringstream file;
  out.save_to(file);

  torch::serialize::InputArchive in;
  in.load_from(file, torch::kCPU);
  EXPECT_THAT(in.keys(), ElementsAre("width", "activation", "weights", "inner"));
  c10::IValue value;
  in.read("width", value);
  EXPECT_EQ(value.toDouble(), 0.25);
  in.read("activation", value);
  EXPECT_EQ(value.toStringRef(), "tanh");

  torch::Tensor weights = torch::zeros({2});
  const torch::Tensor same = weights;
  in.read("weights", weights);
  EXPECT_THAT(same, holds({2}, {1, 2}));
  torch::serialize::InputArchive nested;
  in.read("inner", nested);
  torch::Tensor count;
  nested.read("count", count, true);
  EXPECT_EQ(count.item<int64_t>(), 7);

  EXPECT_FALSE(in.try_read("width", count));
  EXPECT_FALSE(in.try_read("weights", nested));
  EXPECT_THAT([&] { in.read("height", count); }, fails_with("'height'"));
}

TEST(LibtorchReadAdapter, AModelAndItsRecordsAreReadThroughIt) {
  std::istringstream file(net_archive());
  const auto source = std::make_shared<caffe2::serialize::IStreamAdapter>(&file);
  EXPECT_TRUE(caffe2::serialize::PyTorchStreamReader(source).hasRecord("extra/note"));
  torch::jit::ExtraFilesMap extra{{"note", ""}};
  EXPECT_THAT(torch::jit::load(source, torch::kCPU, extra).forward({torch::ones({2})}).toTensor(), holds({2}, {2, 3}));
  EXPECT_EQ(extra["note"], "hello");
}

TEST(RelightReadAdapter, OneThatEndsEarlyIsNamed) {
  struct Short : caffe2::serialize::ReadAdapterInterface {
    size_t size() const override { return 100; }
    size_t read(uint64_t /*position*/, void* /*target*/, size_t /*count*/, const char* /*purpose*/) const override {
      return 60;
    }
  };
  EXPECT_THAT([] { torch::jit::load(std::make_unique<Short>()); }, fails_with("only 60 of the archive's 100 bytes"));
}

TEST(RelightMobile, TheLoaderRunsTheArchivesCode) {
  std::istringstream file(net_archive());
  torch::jit::mobile::Module module = torch::jit::_load_for_mobile(file);
  EXPECT_THAT(module.forward({torch::ones({2})}).toTensor(), holds({2}, {2, 3}));
}

}  // namespace
}  // namespace libtorch_test
