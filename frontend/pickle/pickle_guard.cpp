#include "frontend/pickle/pickle_guard.h"

#include <algorithm>

#include "ir/budget.h"
#include "ir/graph/module.h"

namespace relight {
namespace {

using Kind = IValue::Kind;

constexpr int64_t characters_per_value = 64;

/// Returns null for all but containers, objects and empty tensors, which may be NumPy arrays that are yet to be filled.
const void* address_of(const IValue& value) {
  if (value.is(Kind::Tuple)) return &value.to_tuple();
  return value.is_tensor() && value.to_tensor().numel() > 0 ? nullptr : value.identity();
}

/// A pickle may never build an object, and `__setstate__` may skip an attribute.
void check_is_complete(const Object& object) {
  check(object.instance || !object.type->custom, "an object of {} has no state", object.type->name());
  for (size_t slot = 0; slot < object.slots.size(); ++slot) {
    const ClassType::Attribute& attribute = object.type->attributes()[slot];
    if (object.slots[slot].is_none() && !has_type({}, *attribute.type))
      fail("{}.{} must be {}, but was never set", object.type->name(), attribute.name, annotation(*attribute.type));
  }
}

}  // namespace

void PickleGuard::count(int64_t values) {
  check_limit(&Limits::pickled_values, values_ += values, "the number of its values");
}

void PickleGuard::count_step() {
  checkpoint();
  count(1);
}

void PickleGuard::count_again(const IValue& value) {
  if (!value.is(Kind::Object)) count(measure(value).values);  // Walks enter an object only once.
}

const IValue& PickleGuard::unsealed(const IValue& container) const {
  check(!sealed_.contains(address_of(container)), "a container holds itself, or changes after it was used");
  return container;
}

PickleGuard::Extent PickleGuard::measure(const IValue& value) {
  if (value.is(Kind::String)) return {.values = 1 + (std::ssize(value.to_str()) / characters_per_value)};
  const void* const address = address_of(value);
  if (!address) return {};
  if (const auto known = sealed_.find(address); known != sealed_.end()) return known->second.second;

  const Nested nested;
  Extent extent{.depth = 1};
  const auto add = [&](const IValue& part) {
    const Extent inner = measure(part);
    extent.depth = std::max(extent.depth, inner.depth + 1);
    extent.values += part.is(Kind::Object) ? 1 : inner.values;
    check_limit(&Limits::pickled_values, extent.values, "the number of its values");
  };
  if (value.is(Kind::Object)) {
    check_is_complete(*value.to_object());
    std::ranges::for_each(value.to_object()->slots, add);
  } else if (value.is(Kind::Dict)) {
    for (const auto& [key, item] : value.to_dict().entries()) {
      add(key);
      add(item);
    }
  } else if (!value.is_tensor()) {
    std::ranges::for_each(value.items(), add);
  }
  check_limit(&Limits::nesting, extent.depth, "the depth of its values");
  sealed_.emplace(address, std::pair(value, extent));
  return extent;
}

}  // namespace relight
