#include "tests/api/libtorch/archives.h"

#include <unistd.h>

#include "api/method_call.h"
#include "frontend/script/writing/archive_writer.h"
#include "tests/support/models.h"

namespace libtorch_test {
namespace {

using namespace relight;

constexpr const char* net_source = R"(
class Layer(Module):
  __parameters__ = ["weight", ]
  weight : Tensor
  training : bool
  def forward(self, x: Tensor) -> Tensor:
    return torch.mul(torch.mul(x, x), self.weight)
class Net(Module):
  __buffers__ = ["total", ]
  total : Tensor
  training : bool
  calls : int
  names : List[str]
  layer : __torch__.Layer
  def forward(self, x: Tensor, scale: float=1.) -> Tensor:
    layer = self.layer
    return torch.mul((layer).forward(x, ), scale)
  def accumulate(self, x: Tensor) -> Tensor:
    self.calls = torch.add(self.calls, 1)
    _0 = torch.add_(self.total, torch.detach(x))
    return torch.mul(torch.clone(self.total), x)
  def drop(self, x: Tensor) -> Tensor:
    return torch.dropout(x, 0.5, self.training)
)";

std::string bytes_of(const Archive& archive) {
  const auto path = std::filesystem::temp_directory_path() / fmt::format("relight-libtorch-test-{}.pt", getpid());
  write_archive(path, archive, nullptr, Dispatcher::instance(), run_method);
  std::string bytes = Input::open(path).text();
  std::filesystem::remove(path);
  return bytes;
}

Tensor pair_of(float first, float second) {
  Tensor tensor = Tensor::empty(DType::Float, Dims{2});
  tensor.data<float>()[0] = first;
  tensor.data<float>()[1] = second;
  return tensor;
}

}  // namespace

std::string archive_of(const std::string& methods) {
  return bytes_of({.module = relight::testing::make_module(methods)});
}

std::string net_archive() {
  const auto source = std::make_shared<const Source>(Source{"net.py", net_source});
  constexpr int version = 10;
  Importer importer([&](const QualifiedName& module) { return module.str() == "__torch__" ? source : nullptr; },
                    Dispatcher::instance(), version);
  const auto object = [&](const std::string& name, std::vector<IValue> slots) {
    const TypePtr type = importer.find_type(QualifiedName("__torch__." + name));
    const auto made = std::make_shared<Object>(std::static_pointer_cast<const ClassType>(type));
    made->slots = std::move(slots);
    return made;
  };
  const IValue names = IValue::list(Type::of(TypeKind::String), {"a", "b"});
  const auto self = object("Net", {pair_of(0, 0), true, 0, names, object("Layer", {pair_of(2, 3), true})});
  importer.compile_pending();
  return bytes_of({.module = {self, {importer.unit()}}, .extra_files = {{"note", "hello"}}});
}

}  // namespace libtorch_test
