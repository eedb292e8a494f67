#include "ir/values/parts.h"
#include "runtime/keys/autograd/reverse.h"
#include "runtime/keys/vmap/vmap.h"
#include "runtime/ops/functional.h"

/// The operators that are appended to a method when a host asks for its derivatives.
namespace relight {
namespace {

/// The part of `result` that the indices and keys in `path` lead to.
IValue chosen_part(IValue result, const IValue& path) {
  for (const IValue& key : path.items()) {
    const IValue* part = result.is(IValue::Kind::Dict) ? result.to_dict().find(key) : nullptr;
    if (key.is(IValue::Kind::Int) && (result.is(IValue::Kind::Tuple) || result.is(IValue::Kind::List))) {
      const int64_t count = std::ssize(result.items());
      const int64_t index = key.to_int() < 0 ? key.to_int() + count : key.to_int();
      if (index >= 0 && index < count) part = &result.items()[index];
    }
    if (!part) fail(ErrorKind::Usage, "there is no {} to differentiate in the result {}", key, result);
    result = *part;
  }
  return result;
}

Tensors floating_tensors(const IValue& result) {
  Tensors tensors;
  for_each_value(result, [&](const IValue& part) {
    if (part.is_tensor() && has_strides(part.to_tensor()) && is_floating(part.to_tensor().dtype()))
      tensors.push_back(part.to_tensor());
  });
  check(!tensors.empty(), "the result holds no floating-point tensor to differentiate");
  return tensors;
}

/// The gradient of the sum of all floating-point tensors in `result`.
Tensor gradient_of_sum(const IValue& result, const Tensor& input, bool creates_graph) {
  Objective objective{.outputs = floating_tensors(result), .creates_graph = creates_graph};
  objective.seeds.resize(objective.outputs.size());
  const Tensor gradient = gradients_of(asked_tape(), objective, {input})[0];
  return gradient.defined() ? gradient : full(layout_for(input), 0, input.dtype());
}

/// One backward pass under `Vmap`, in which each sample starts from one element of `output`.
Tensor jacobian_of(const Tensor& output, const Tensor& input) {
  if (is_complex(output.dtype())) fail(ErrorKind::Unsupported, "gradients do not flow through complex numbers");
  Dims sizes = output.sizes();
  sizes.insert(sizes.end(), input.sizes().begin(), input.sizes().end());
  Tensor rows;
  if (is_floating(output.dtype()) && output.numel() > 0) {
    const Tensor elements = iota(output.numel());
    const Tensor identity = cast(unsqueeze(elements, 1) == elements, output.dtype());
    const Tensor seeds = output.dim() == 0 ? select(identity, 1, 0) : unflatten(identity, 1, output.sizes());
    const Vmap vmap;
    const Tensor row = gradients_of(asked_tape(), {{output}, {batched(seeds)}}, {input})[0];
    if (row.defined() && is_batched(row)) rows = samples_of(row);  // Else no seed has reached it.
  }
  return rows.defined() ? view(packed(rows), sizes) : full(sizes, 0, input.dtype());
}

IValue jacobian(const IValue& result, const Tensor& input) {
  floating_tensors(result);
  for_each_value(result, [](const IValue& part) {
    if (part.is_tensor() && !part.is_dense_tensor())
      fail(ErrorKind::Usage, "a Jacobian needs dense tensors; choose a part of the result that holds no others");
  });
  const GradientMode unrecorded(false);
  return deep_copy(result, [&](const Tensor& output) { return jacobian_of(output, input); });
}

const Family family("host_gradients", [](Library& library) {
  library.builtin("relight::chosen_part(Any result, Any path) -> Any", chosen_part).may_return_input();
  library.builtin("relight::gradient_of_sum(Any result, Tensor input, bool create_graph) -> Tensor", gradient_of_sum)
      .reads_history();
  library.builtin("relight::jacobian(Any result, Tensor input) -> Any", jacobian).reads_history();
});

}  // namespace
}  // namespace relight
