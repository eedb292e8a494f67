#include "runtime/keys/vmap/samples.h"

#include <algorithm>

#include "ir/budget.h"
#include "ir/values/parts.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/indexing/indexing.h"

namespace relight {
namespace {

/// The argument that each sample's call has returned, if there is one.
std::optional<IValue> returned_argument(Args results, Args args, const std::vector<std::vector<IValue>>& calls) {
  for (size_t i = 0; i < args.size(); ++i) {
    const auto is_it = [i](const IValue& result, const auto& call) { return identical(result, call[i]); };
    if (args[i].is_tensor() && std::ranges::equal(results, calls, is_it)) return args[i];
  }
  return std::nullopt;
}

/// One value for `values`, of which each sample has one.
IValue join(Args values) {
  const IValue& first = values[0];
  const bool is_sequence = first.is(IValue::Kind::List) || first.is(IValue::Kind::Tuple);
  const auto is_alike = [&](const IValue& other) {
    if (other.kind() != first.kind()) return false;
    if (first.is_tensor()) return other.to_tensor().sizes() == first.to_tensor().sizes();
    return is_sequence ? other.items().size() == first.items().size() : identical(other, first);
  };
  if (!std::ranges::all_of(values, is_alike)) throw DiffersAmongSamples("a result has a size or is a number");
  if (first.is_tensor()) return batched(stack(unbox<Tensors>(IValue::tuple({values.begin(), values.end()})), 0));
  if (!is_sequence) return first;

  std::vector<IValue> items;
  for (size_t i = 0; i < first.items().size(); ++i) {
    std::vector<IValue> column;
    for (const IValue& value : values) column.push_back(value.items()[i]);
    items.push_back(join(column));
  }
  if (first.is(IValue::Kind::Tuple)) return IValue::tuple(std::move(items));
  return IValue::list(first.to_list().element_type, std::move(items));
}

}  // namespace

Tensor all_samples(const Tensor& tensor, Size count) {
  if (is_batched(tensor)) return samples_of(tensor);
  Dims sizes = tensor.sizes();
  sizes.insert(sizes.begin(), count);
  return expand(tensor, sizes);
}

Tensor aligned_samples(const Tensor& tensor, int64_t rank) {
  return is_batched(tensor) ? with_unit_dims(samples_of(tensor), 1, rank - tensor.dim()) : tensor;
}

Geometry batch_layout(const Geometry& one, Size count) {
  Geometry all{one.sizes, one.strides};
  all.sizes.insert(all.sizes.begin(), count);
  all.strides.insert(all.strides.begin(), std::max<Size>(one.numel(), 1));
  return all;
}

void write_samples(const Tensor& target, const Tensor& source) {
  copy_(samples_of(target), aligned_samples(source.view(source.geometry().broadcast_to(target.sizes())), target.dim()));
}

IValue shapes_for_one(const Operator& op, Args args) {
  const LocalKeys shapes_only({DispatchKey::Meta});
  return op.call(args);
}

IValue call_for_each_sample(const Operator& op, Args args, Size count) {
  if (count == 0) {
    if (!op.shape_rule || op.kind == OperatorKind::Composite) throw DiffersAmongSamples("a result has a size");
    return map_tensors(shapes_for_one(op, args), [](const Tensor& shape) {
      return batched(empty(batch_layout(shape.geometry(), 0), shape.dtype()));
    });
  }
  std::vector<std::vector<IValue>> calls(count);
  std::vector<IValue> results;
  for (int64_t sample = 0; sample < count; ++sample) {
    checkpoint();
    const auto pick = [&](const Tensor& all) { return is_batched(all) ? select(samples_of(all), 0, sample) : all; };
    for (const IValue& argument : args) calls[sample].push_back(map_tensors(argument, pick));
    results.push_back(op.call(calls[sample]));
  }
  const std::optional<IValue> argument = returned_argument(results, args, calls);
  return argument ? *argument : join(results);
}

}  // namespace relight
