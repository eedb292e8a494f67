#include "runtime/plan/plan_parts.h"

#include "runtime/devices.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

/// Copies what an operator has returned to the dense tensor `place`.
void store(const Tensor& place, const Tensor& result) {
  check(result.dtype() == place.dtype() && result.sizes() == place.sizes(), "the shape rule was wrong");
  if (place.is_on_host()) {
    copy_(place, result);
    return;
  }
  const bool is_ready = result.is_plain() && result.geometry().is_equivalent(place.geometry());
  copy_span(place, is_ready ? result : copy_as(result, result.dtype(), place.strides()));
}

}  // namespace

Tensor Slot::resolve(const Bases& bases, const SizeValues& values, Device device) const {
  Geometry geometry = shape.geometry().with(values);
  geometry.offset = 0;
  const int64_t bytes = geometry.span() * size_of(shape.dtype());
  return {std::make_shared<Storage>(address.resolve(bases, values), bytes, nullptr, device), shape.dtype(),
          std::move(geometry)};
}

bool DispatchStep::run(const Bases& bases, const SizeValues& values, Device device) const {
  const LocalKeys unrecorded({});
  auto input = inputs.begin();
  std::vector<IValue> resolved;
  for (const IValue& argument : arguments) {
    resolved.push_back(map_tensors(argument, [&](const Tensor& /*shape*/) {
                         return placed_on((input++)->resolve(bases, values, device), {});
                       }).with(values));
  }
  try {
    const IValue results = op->call(resolved);
    auto output = outputs.begin();
    for_each_tensor(as_args(results), [&](const Tensor& result) {
      if (output != outputs.end()) store((output++)->resolve(bases, values, device), result);
    });
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace relight
