#include "runtime/capture/write_back.h"

#include <algorithm>

#include "runtime/devices.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/pointwise/marked_views.h"

namespace relight {
namespace {

using Kind = IValue::Kind;

void fill(Dict& dict, const std::vector<IValue>& parts) {
  dict.clear();
  for (size_t i = 0; i < parts.size(); i += 2) dict.set(parts[i], parts[i + 1]);
}

/// `view`, with what `model` has beside its elements.
Tensor marked_like(const Tensor& model, Tensor view) {
  if (model.is_quantized() || view.is_quantized()) view = view.with_quantizer(model.quantizer());
  view = with_marks_of(model, std::move(view));
  if (model.lineage() != 0) view.start_lineage();
  view.set_requires_grad(model.requires_grad());
  return view;
}

Tensor view_like(const Tensor& model, const Tensor& input) {
  return marked_like(model, input.view({model.sizes(), model.strides(), input.offset() + model.offset()}));
}

Tensor view_like(const Tensor& model, std::shared_ptr<Storage> storage) {
  Tensor view = model.over(std::move(storage));
  if (model.is_quantized() && !view.is_on_host()) {  // Quantized operators have kernels only for the CPU.
    const LocalKeys unrecorded({});
    view = placed_on(view, {});
  }
  return marked_like(model, std::move(view));
}

}  // namespace

std::vector<IValue> parts_of(const IValue& container) {
  if (container.is(Kind::Object)) return container.to_object()->slots;
  if (!container.is(Kind::Dict)) return container.items();
  std::vector<IValue> parts;
  for (const auto& [key, value] : container.to_dict().entries()) parts.insert(parts.end(), {key, value});
  return parts;
}

IValue container_like(const IValue& model, std::vector<IValue> parts) {
  if (model.is(Kind::List)) return IValue::list(model.to_list().element_type, std::move(parts));
  if (model.is(Kind::Tuple)) return std::make_shared<const Tuple>(Tuple{std::move(parts), model.to_tuple().named_type});
  if (model.is(Kind::Dict)) {
    const auto dict = std::make_shared<Dict>(model.to_dict().key_type, model.to_dict().value_type);
    fill(*dict, parts);
    return dict;
  }
  const auto object = std::make_shared<Object>(model.to_object()->type);
  std::ranges::move(parts, object->slots.begin());
  return object;
}

WriteBack WriteBack::with(const SizeValues& values) const {
  WriteBack plain = *this;
  for (Step& step : plain.steps) step.model = step.model.with(values);
  return plain;
}

void WriteBack::apply(Args references, const Plan::Results& storages, Frame& frame) const {
  boost::container::small_vector<IValue, 12> made;
  const auto value = [&](Index index) -> const IValue& {
    return index < references.size() ? references[index] : made[index - references.size()];
  };
  const auto values = [&](const std::vector<Index>& indices) {
    std::vector<IValue> all;
    std::ranges::transform(indices, std::back_inserter(all), value);
    return all;
  };

  for (const Index index : toggled)
    value(index).to_tensor().set_requires_grad(!value(index).to_tensor().requires_grad());
  for (const Step& step : steps) {
    switch (step.kind) {
      case Step::Kind::Constant: made.push_back(step.model); break;
      case Step::Kind::Container: made.push_back(container_like(step.model, values(step.parts))); break;
      case Step::Kind::ViewOfResult:
        made.emplace_back(view_like(step.model.to_tensor(), storages[step.parts[0]]));
        break;
      case Step::Kind::ViewOfInput:
        made.emplace_back(view_like(step.model.to_tensor(), references[step.parts[0]].to_tensor()));
    }
  }
  for (const Effect& effect : effects) {
    const IValue& container = references[effect.container];
    if (container.is(Kind::List)) container.to_list().items = values(effect.parts);
    if (container.is(Kind::Dict)) fill(container.to_dict(), values(effect.parts));
    for (size_t i = 0; i < effect.slots.size(); ++i)
      container.to_object()->slots[effect.slots[i]] = value(effect.parts[i]);
  }
  for (const auto& [target, index] : results) frame.write(target, value(index));
  Modes::current() = modes;
}

}  // namespace relight
