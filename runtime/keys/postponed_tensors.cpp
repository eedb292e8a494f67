#include "runtime/keys/postponed_tensors.h"

#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

Tensors tensors_in(Args args) {
  Tensors tensors;
  for_each_tensor(args, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

/// `args` in lists and handles of their own, which the model cannot change.
std::vector<IValue> detached(Args args) {
  std::vector<IValue> copies;
  for (const IValue& argument : args)
    copies.push_back(deep_copy(argument, [](const Tensor& tensor) { return tensor.view(tensor.geometry()); }));
  return copies;
}

}  // namespace

IValue evaluate_known(const Operator& op, Args args) {
  std::vector<IValue> plain;
  for (const IValue& argument : args) plain.push_back(argument.with({}));
  const LocalKeys none({});
  return op.call(plain);
}

bool PostponedTensors::covers(Args args) const {
  bool holds = true;
  for_each_tensor(args, [&](const Tensor& tensor) {
    holds = holds && (tensor.has_data() || storages_.contains(tensor.storage().get()));
  });
  return holds;
}

void PostponedTensors::add(const Operator& op, Args args, const IValue& results) {
  const Tensors made = tensors_in(as_args(results));
  for (const Tensor& tensor : made) add(tensor);
  if (std::ranges::any_of(made, &Tensor::is_variable) || !can_compute(args)) return;
  for (const Tensor& tensor : made) elements_.emplace(tensor.storage().get(), nullptr);
  pending_.push_back({&op, detached(args), detached(as_args(results))[0]});
}

std::optional<std::vector<IValue>> PostponedTensors::computed(Args args) {
  if (!can_compute(args)) return std::nullopt;
  const LocalKeys none({});
  for (; !pending_.empty(); pending_.pop_front()) {
    const Call& call = pending_.front();
    const Tensors values = tensors_in(as_args(evaluate_known(*call.op, with_elements(call.args))));
    const Tensors shapes = tensors_in(as_args(call.results));
    for (size_t i = 0; i < shapes.size(); ++i)
      elements_[shapes[i].storage().get()] = copy_as(values[i], shapes[i].dtype(), shapes[i].strides()).storage();
  }
  return with_elements(args);
}

bool PostponedTensors::can_compute(Args args) const {
  return std::ranges::all_of(tensors_in(args), [&](const Tensor& tensor) {
    return tensor.has_data() || elements_.contains(tensor.storage().get());
  });
}

std::vector<IValue> PostponedTensors::with_elements(Args args) const {
  const auto known = [&](const Tensor& tensor) {
    return tensor.has_data() ? tensor
                             : Tensor(elements_.at(tensor.storage().get()), tensor.dtype(), tensor.geometry().with({}));
  };
  std::vector<IValue> values;
  for (const IValue& argument : args) values.push_back(map_tensors(argument, known));
  return values;
}

}  // namespace relight
