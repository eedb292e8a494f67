#pragma once

#include "api/session.h"
#include "ir/support/limits.h"

/// The *parts* of a value are the tensors that it is, or holds in lists, tuples and dicts, in their order. Unlike with
/// `deep_copy`, one that stands in two places counts twice, so that equal structures number them alike.
namespace relight::libtorch {

template <class Visit>
void for_each_part(const IValue& value, const Visit& visit) {
  if (value.is_tensor()) {
    visit(value.to_tensor());
  } else if (value.is(IValue::Kind::Dict)) {
    const Nested nested;
    for (const auto& [key, item] : value.to_dict().entries()) for_each_part(item, visit);
  } else if (value.is(IValue::Kind::List) || value.is(IValue::Kind::Tuple)) {
    const Nested nested;
    for (const IValue& item : value.items()) for_each_part(item, visit);
  }
}

template <class Visit>
void for_each_part(const Inputs& inputs, const Visit& visit) {
  for (const IValue& value : inputs.positional) for_each_part(value, visit);
  for (const auto& [name, value] : inputs.keywords) for_each_part(value, visit);
}

template <class Value>
std::vector<Tensor> parts_in(const Value& value) {
  std::vector<Tensor> parts;
  for_each_part(value, [&](const Tensor& part) { parts.push_back(part); });
  return parts;
}

/// The same structure in new containers, with each part replaced.
IValue map_parts(const IValue& value, const std::function<Tensor(const Tensor&)>& map);
Inputs map_parts(Inputs inputs, const std::function<Tensor(const Tensor&)>& map);

}  // namespace relight::libtorch
