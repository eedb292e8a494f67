#include "api/libtorch/gradients/parts.h"

namespace relight::libtorch {

IValue map_parts(const IValue& value, const std::function<Tensor(const Tensor&)>& map) {
  const Nested nested;
  if (value.is_tensor()) return map(value.to_tensor());
  if (value.is(IValue::Kind::Dict)) {
    const auto dict = std::make_shared<Dict>(value.to_dict().key_type, value.to_dict().value_type);
    for (const auto& [key, item] : value.to_dict().entries()) dict->set(key, map_parts(item, map));
    return dict;
  }
  if (!value.is(IValue::Kind::List) && !value.is(IValue::Kind::Tuple)) return value;
  std::vector<IValue> items;
  for (const IValue& item : value.items()) items.push_back(map_parts(item, map));
  if (value.is(IValue::Kind::List)) return IValue::list(value.to_list().element_type, std::move(items));
  return std::make_shared<const Tuple>(Tuple{std::move(items), value.to_tuple().named_type});
}

Inputs map_parts(Inputs inputs, const std::function<Tensor(const Tensor&)>& map) {
  for (IValue& value : inputs.positional) value = map_parts(value, map);
  for (auto& [name, value] : inputs.keywords) value = map_parts(value, map);
  return inputs;
}

}  // namespace relight::libtorch
