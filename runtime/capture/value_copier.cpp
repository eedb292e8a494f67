#include "runtime/capture/value_copier.h"

#include "ir/values/parts.h"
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

IValue ValueCopier::copy_wrapper(const Tensor& wrapper) {
  const size_t index = references_.size();
  references_.emplace_back();
  Dims sizes;
  for (const Size size : is_batched(wrapper) ? Dims() : wrapper.sizes()) sizes.push_back(copy(size).to_size());
  Parts parts = *wrapper.parts();
  parts.tensors = dense_parts(wrapper);
  for (Tensor& part : parts.tensors) part = copy(held_.emplace_back(part)).to_tensor();
  const Tensor result = is_batched(wrapper) ? batched(parts.tensors[0]) : wrap(std::move(parts), sizes);
  result.set_requires_grad(wrapper.requires_grad());
  return references_[index] = result;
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
  if (value.is_tensor() && value.to_tensor().is_wrapper()) return copy_wrapper(value.to_tensor());

  IValue result = value.is_tensor() ? replace_(value) : container_like(value, {});
  references_.push_back(result);
  if (!value.is_tensor()) fill(result, value);
  return result;
}

std::vector<Tensor> tensors_among(std::span<const IValue> references) {
  std::vector<Tensor> tensors;
  for (const IValue& reference : references) {
    if (reference.is_dense_tensor()) tensors.push_back(reference.to_tensor());
  }
  return tensors;
}

}  // namespace relight
