#include "runtime/capture/write_back.h"

#include <algorithm>

#include "ir/values/parts.h"
#include "runtime/devices.h"
#include "runtime/dispatch/boxing.h"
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

Tensor view_like(const Tensor& model, const Tensor& base, Size offset) {
  return marked_like(model, base.view({model.sizes(), model.strides(), base.offset() + offset}));
}

Tensor view_like(const Tensor& model, std::shared_ptr<Storage> storage) {
  Tensor view = model.over(std::move(storage));
  if (model.is_quantized() && !view.is_on_host()) {  // Quantized operators have kernels only for the CPU.
    const LocalKeys unrecorded({});
    view = placed_on(view, {});
  }
  return marked_like(model, std::move(view));
}

/// The values that the indices of a `WriteBack` stand for.
struct Indexed {
  const IValue& operator()(WriteBack::Index index) const {
    return index < references.size() ? references[index] : made[index - references.size()];
  }
  std::vector<IValue> all(const std::vector<WriteBack::Index>& indices) const {
    std::vector<IValue> values;
    std::ranges::transform(indices, std::back_inserter(values), *this);
    return values;
  }

  Args references;
  const WriteBack::Made& made;
};

}  // namespace

std::vector<IValue> parts_of(const IValue& container) {
  if (container.is_tensor()) return IValue(dense_parts(container.to_tensor())).items();
  if (container.is(Kind::Object)) return container.to_object()->slots;
  if (!container.is(Kind::Dict)) return container.items();
  std::vector<IValue> parts;
  for (const auto& [key, value] : container.to_dict().entries()) parts.insert(parts.end(), {key, value});
  return parts;
}

IValue container_like(const IValue& model, std::vector<IValue> parts) {
  if (model.is_tensor())
    return with_parts(model.to_tensor(), unbox<std::vector<Tensor>>(IValue::tuple(std::move(parts))));
  if (model.is(Kind::List)) return IValue::list(model.to_list().element_type, std::move(parts));
  if (model.is(Kind::Tuple)) return std::make_shared<const Tuple>(Tuple{std::move(parts), model.to_tuple().named_type});
  if (model.is(Kind::Dict)) {
    const auto dict = std::make_shared<Dict>(model.to_dict().key_type, model.to_dict().value_type);
    fill(*dict, parts);
    return dict;
  }
  const auto object = std::make_shared<Object>(model.to_object()->type);
  std::ranges::move(parts, object->slots.begin());
  object->instance = model.to_object()->instance;
  return object;
}

WriteBack WriteBack::with(const SizeValues& values) const {
  WriteBack plain = *this;
  for (Step& step : plain.steps) {
    step.model = step.model.with(values);
    step.offset = values(step.offset);
  }
  return plain;
}

WriteBack::Made WriteBack::build(Args references, const Plan::Results& storages) const {
  Made made;
  const Indexed value{references, made};
  for (const Step& step : steps) {
    switch (step.kind) {
      case Step::Kind::Constant: made.push_back(step.model); break;
      case Step::Kind::Container: made.push_back(container_like(step.model, value.all(step.parts))); break;
      case Step::Kind::ViewOfResult:
        made.emplace_back(view_like(step.model.to_tensor(), storages[step.parts[0]]));
        break;
      case Step::Kind::ViewOfValue:
        made.emplace_back(view_like(step.model.to_tensor(), value(step.parts[0]).to_tensor(), step.offset));
    }
  }
  return made;
}

SegmentEnd WriteBack::apply(Args references, const Plan::Results& storages, Frame& frame) const {
  for (const Index index : toggled)
    references[index].to_tensor().set_requires_grad(!references[index].to_tensor().requires_grad());
  const Made made = build(references, storages);
  const Indexed value{references, made};
  for (const Effect& effect : effects) {
    const IValue& container = references[effect.container];
    if (container.is(Kind::List)) container.to_list().items = value.all(effect.parts);
    if (container.is(Kind::Dict)) fill(container.to_dict(), value.all(effect.parts));
    for (size_t i = 0; i < effect.slots.size(); ++i)
      container.to_object()->slots[effect.slots[i]] = value(effect.parts[i]);
  }
  for (const auto& [target, index] : results) frame.write(target, value(index));
  Modes::current() = modes;

  SegmentEnd end;
  if (exits.empty()) return end;
  for (const Index survivor : survivors) end.survivors.push_back(value(survivor).to_tensor());
  for (const auto& [kind, tensor, window, parent] : exits)
    end.exits.push_back(
        {kind, value(tensor).to_tensor(), kind == Exit::Kind::View ? Tensor() : value(window).to_tensor(), parent});
  return end;
}

}  // namespace relight
