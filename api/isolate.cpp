#include "api/isolate.h"

#include "runtime/devices.h"

namespace relight {

IValue isolate(const IValue& value) {
  std::unordered_map<const Storage*, std::shared_ptr<Storage>> copies;
  return deep_copy(value, [&](const Tensor& tensor) {
    if (tensor.storage()->is_frozen) return tensor;
    std::shared_ptr<Storage>& storage = copies[tensor.storage().get()];
    if (!storage) storage = copy_storage(tensor.storage(), {});
    return with_storage(tensor, storage);
  });
}

Inputs isolate(const Inputs& inputs) {
  const IValue copies = isolate(as_tuple(inputs));
  Inputs result = inputs;
  auto copy = copies.items().begin();
  for (IValue& value : result.positional) value = *copy++;
  for (auto& [name, value] : result.keywords) value = *copy++;
  return result;
}

IValue as_tuple(const Inputs& inputs) {
  std::vector<IValue> values = inputs.positional;
  for (const auto& [name, value] : inputs.keywords) values.push_back(value);
  return IValue::tuple(std::move(values));
}

}  // namespace relight
