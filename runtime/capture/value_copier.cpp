#include "runtime/capture/value_copier.h"

#include "runtime/capture/write_back.h"

namespace relight {

using Kind = IValue::Kind;

void ValueCopier::fill(const IValue& container, const IValue& original) {
  if (original.is(Kind::List)) {
    for (const IValue& item : original.items()) container.to_list().items.push_back(copy(item));
  } else if (original.is(Kind::Dict)) {
    for (const auto& [key, value] : original.to_dict().entries()) {
      const IValue own_key = copy(key);
      container.to_dict().set(own_key, copy(value));
    }
  } else {
    for (const size_t slot : Snapshot::touched_slots(touched_, *original.to_object()))
      container.to_object()->slots[slot] = copy(original.to_object()->slots[slot]);
  }
}

IValue ValueCopier::copy(const IValue& value) {
  if (Snapshot::may_vary(value)) return replace_(value);
  if (value.is(Kind::Tuple)) {
    std::vector<IValue> items;
    for (const IValue& item : value.items()) items.push_back(copy(item));
    return container_like(value, std::move(items));
  }
  if (!value.identity()) return value;
  const auto [known, is_new] = index_of_original_.try_emplace(value.identity(), references_.size());
  if (!is_new) return references_[known->second];

  IValue result = value.is_tensor() ? replace_(value) : container_like(value, {});
  references_.push_back(result);
  if (!value.is_tensor()) fill(result, value);
  return result;
}

std::vector<Tensor> tensors_among(std::span<const IValue> references) {
  std::vector<Tensor> tensors;
  for (const IValue& reference : references) {
    if (reference.is_tensor()) tensors.push_back(reference.to_tensor());
  }
  return tensors;
}

}  // namespace relight
