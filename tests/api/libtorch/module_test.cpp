#include <future>

#include "tests/api/libtorch/support.h"

namespace libtorch_test {
namespace {

using testing::ElementsAre;
using torch::Tensor;
using torch::jit::Module;

Tensor on_ones(const Module& module) { return module.get_method("forward")({torch::ones({2})}).toTensor(); }

template <class Members>
std::vector<std::string> names_of(const Members& members) {
  std::vector<std::string> names;
  for (const auto& member : members) names.push_back(member.name);
  return names;
}

TEST(LibtorchModule, CallsMethods) {
  Module module = net();
  const Tensor x = torch::tensor({1.0, 2.0});
  EXPECT_THAT(module.forward({x}, {{"scale", 2.0}}).toTensor(), holds({2}, {4, 24}));
  EXPECT_THAT(module({x}).toTensor(), holds({2}, {2, 12}));
  EXPECT_THAT(module.attr("layer").toModule().run_method("forward", x).toTensor(), holds({2}, {2, 12}));
  EXPECT_FALSE(module.find_method("absent"));
  EXPECT_EQ(module.get_methods().size(), 3);
  const c10::Argument& scale = module.get_method("forward").function().getSchema().arguments()[2];
  EXPECT_EQ(c10::str(scale.name(), ' ', *scale.type(), ' ', *scale.default_value()), "scale float 1.");
}

TEST(LibtorchModule, ThrowsLibtorchsKindsOfError) {
  EXPECT_THAT([] { torch::jit::load("absent.pt"); }, fails_with("absent.pt"));
  EXPECT_THAT([] { net().forward({"text"}); }, fails_with("Tensor"));
  EXPECT_THROW(net().attr("absent"), torch::jit::ObjectAttributeError);
  EXPECT_THAT([] { Module().forward({}); }, fails_with(""));
  EXPECT_THROW(net().forward({torch::ones({3})}), std::runtime_error);
}

TEST(LibtorchModule, SharesContainersWithTheModel) {
  const c10::List<int64_t> list{1};
  module_of("def forward(self, items: List[int]) -> int:\n  _0 = torch.append(items, 2)\n  return 0").forward({list});
  EXPECT_THAT(list.vec(), ElementsAre(1, 2));
}

TEST(LibtorchModule, ListsItsMembers) {
  const Module module = net();
  EXPECT_THAT(names_of(module.named_parameters()), ElementsAre("layer.weight"));
  EXPECT_THAT(names_of(module.named_buffers()), ElementsAre("total"));
  EXPECT_THAT(names_of(module.named_modules()), ElementsAre("", "layer"));
  EXPECT_THAT(names_of(module.named_attributes()),
              ElementsAre("total", "training", "calls", "names", "layer", "layer.weight", "layer.training"));
  EXPECT_EQ(module.parameters(false).size(), 0);
  EXPECT_THAT(*module.parameters().begin(), holds({2}, {2, 3}));
  EXPECT_EQ(module.attr("names").toList().get(1).toStringRef(), "b");
}

TEST(LibtorchModule, CopiesShareStateAndClonesDoNot) {
  Module module = net();
  const Module same = module;
  const Module other = module.clone();
  module.run_method("accumulate", torch::ones({2}));
  module.attr("total").toTensor().mul_(5);
  EXPECT_THAT(same.attr("total").toTensor(), holds({2}, {5, 5}));
  EXPECT_THAT(other.attr("total").toTensor(), holds({2}, {0, 0}));
  module.setattr("calls", 7);
  module.run_method("accumulate", torch::ones({2}));
  EXPECT_EQ(same.attr("calls").toInt(), 8);
}

TEST(LibtorchModule, WritesToWeightsReachTheModel) {
  Module module = net();
  const Module before = module.clone();
  on_ones(module);
  const Tensor weight = *module.parameters().begin();
  weight[0] = 4;
  EXPECT_THAT(*module.parameters().begin(), holds({2}, {4, 3}));
  EXPECT_THAT(on_ones(module), holds({2}, {4, 3}));
  weight.data_ptr<float>()[1] = 5;
  EXPECT_THAT(on_ones(module), holds({2}, {4, 5}));
  (*module.parameters().begin()).set_data(torch::ones({2}));
  EXPECT_THAT(on_ones(module), holds({2}, {1, 1}));
  EXPECT_THAT(on_ones(before), holds({2}, {2, 3}));
}

TEST(LibtorchModule, ConvertsAndChangesThreadsWithItsState) {
  Module module = net();
  module.run_method("accumulate", torch::ones({2}));
  module.to(torch::kCPU, torch::kDouble);
  const int threads = at::get_num_threads();
  at::set_num_threads(threads + 1);
  EXPECT_EQ(on_ones(module).scalar_type(), torch::kDouble);
  EXPECT_THAT(module.run_method("accumulate", torch::ones({2})).toTensor(), holds({2}, {2, 2}));
  at::set_num_threads(threads);
}

TEST(LibtorchModule, FreezesOnlyInEvalMode) {
  Module module = net();
  EXPECT_THAT([&] { torch::jit::freeze(module); }, fails_with("eval"));
  module.eval();
  EXPECT_FALSE(module.attr("layer").toModule().is_training());
  EXPECT_THAT(on_ones(torch::jit::freeze(module)), holds({2}, {2, 3}));
}

TEST(LibtorchModule, SavesItsStateAndExtraFiles) {
  std::istringstream original(net_archive());
  torch::jit::ExtraFilesMap files{{"note", ""}, {"absent", "kept"}};
  Module module = torch::jit::load(original, torch::kCPU, files);
  EXPECT_EQ(files["note"] + files["absent"], "hellokept");
  module.run_method("accumulate", torch::ones({2}));
  std::stringstream saved;
  module.save(saved, {{"note", "again"}});
  EXPECT_EQ(torch::jit::load(saved, std::nullopt, files).attr("calls").toInt(), 1);
  EXPECT_EQ(files["note"], "again");
}

TEST(LibtorchModule, ServesSeveralThreads) {
  Module module = module_of("def forward(self, x: Tensor) -> Tensor:\n  return torch.sum(torch.mul(x, x))");
  std::vector<std::future<Tensor>> slopes;
  for (const int i : c10::irange(3)) {
    slopes.push_back(std::async(std::launch::async, [&, i] {
      const Tensor x = torch::full({1}, i + 0.5, torch::requires_grad());
      module.forward({x}).toTensor().backward();
      return x.grad();
    }));
  }
  for (const int i : c10::irange(3)) EXPECT_THAT(slopes[i].get(), holds({1}, {2.0 * i + 1}));
}

}  // namespace
}  // namespace libtorch_test
