#include "runtime/keys/vmap/batch_rules.h"

#include <algorithm>

#include "ir/values/parts.h"
#include "runtime/keys/vmap/samples.h"
#include "runtime/ops/indexing/index_primitives.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/recurrence.h"

namespace relight {
namespace {

struct BatchCall {
  const Operator& op;
  Args args;
  Size count;
  IValue shapes;  ///< The results for one sample.
};

/// Returns dense tensors, whose first dimension counts the samples.
using Rule = IValue (*)(const BatchCall&);

bool are_shared(Args args) {
  bool shared = true;
  for_each_tensor(args, [&](const Tensor& tensor) { shared = shared && !is_batched(tensor); });
  return shared;
}

/// The samples of `tensor`, side by side along its dimension `dim`.
Tensor fold(const Tensor& tensor, int64_t dim, Size count) {
  Dims sizes = tensor.sizes();
  sizes[dim] *= count;
  return reshape(movedim(all_samples(tensor, count), 0, dim), sizes);
}

IValue pointwise(const BatchCall& call) {
  const Tensor& shape = call.shapes.to_tensor();
  std::vector<IValue> args(call.args.begin(), call.args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (!args[i].is_tensor() || !is_batched(args[i].to_tensor())) continue;
    // With the batch's dimension, it would get a larger say in the common type.
    const bool is_weak = args[i].to_tensor().dim() == 0 && call.op.formula->is_promoted(i);
    const Tensor samples = aligned_samples(args[i].to_tensor(), shape.dim());
    args[i] = is_weak ? cast(samples, call.op.formula->precision(call.args, i)) : samples;
  }
  if (const std::optional<size_t> strides = call.op.schema.find_argument("strides"))
    args[*strides] = batch_layout(shape.geometry(), call.count).strides;
  return call.op.call(args);
}

IValue reduction(const BatchCall& call) {
  const Tensor& self = call.args[0].to_tensor();
  Dims dims = wrap_dims(call.args[1].to_dims(), self.dim());
  for (Size& dim : dims) dim += 1;
  return call.op.call(std::array<IValue, 2>{samples_of(self), dims});
}

IValue gathering(const BatchCall& call) {
  const int64_t rank = call.shapes.to_tensor().dim();
  auto indices = unbox<Tensors>(call.args[1]);
  for (Tensor& index : indices) index = aligned_samples(index, rank);
  return gather(aligned_samples(call.args[0].to_tensor(), rank + std::ssize(indices)), indices, call.args[2].to_bool());
}

/// The number of the sample is one more index.
IValue scattering(const BatchCall& call) {
  const auto [self, indices, source, combine, wraps] = *ScatterCall::of({call.op, call.args});
  const int64_t rank = std::ssize(broadcast_indices(indices));
  Tensors places{with_unit_dims(iota(call.count), 1, rank)};
  for (const Tensor& index : indices) places.push_back(aligned_samples(index, rank));
  return scatter(all_samples(self, call.count), places,
                 aligned_samples(source, std::ssize(selected_sizes(self, indices))), combine, wraps);
}

/// A matrix that the samples share meets all of them in one product, whichever side it is on.
IValue product(const BatchCall& call) {
  const auto [primitive, left, right] = *MatmulCall::of({call.op, call.args});
  const auto flip = [](const Tensor& matrices) { return transpose(matrices, -1, -2); };
  const auto times_shared = [&](const Tensor& own, const Tensor& shared) {
    const int64_t rows = own.dim() - 2;
    const Tensor all = matmul(fold(own, rows, call.count), shared);
    return movedim(unflatten(all, rows, {call.count, own.size(rows)}), rows, 0);
  };
  if (!is_batched(right)) return times_shared(left, right);
  if (!is_batched(left)) return flip(times_shared(flip(right), flip(left)));
  return matmul(samples_of(left), samples_of(right));
}

/// A sparse matrix that the samples share meets the columns of all of them in one product.
IValue sparse_product(const BatchCall& call) {
  const Tensor& dense = call.args[0].to_tensor();
  std::vector<IValue> args(call.args.begin(), call.args.end());
  args[0] = fold(dense, 1, call.count);
  return movedim(unflatten(call.op.call(args).to_tensor(), 1, {call.count, dense.size(1)}), 1, 0);
}

/// The rows of a recurrent layer's state know nothing of each other.
IValue recurrence(const BatchCall& call) {
  RecurrenceCall loop = *RecurrenceCall::of({call.op, call.args});
  const Dims rows{call.count, loop.state[0].size(0)};
  for (Tensor& sequence : loop.sequences) sequence = fold(sequence, 1, call.count);
  for (Tensor& part : loop.state) part = fold(part, 0, call.count);
  return map_tensors(recur(loop), [&](const Tensor& stack) { return movedim(unflatten(stack, 1, rows), 1, 0); });
}

IValue leading(const BatchCall& call) {
  std::vector<IValue> args;
  for (const IValue& argument : call.args)
    args.push_back(map_tensors(argument, [&](const Tensor& tensor) { return all_samples(tensor, call.count); }));
  return call.op.call(args);
}

IValue rows_of_first(const BatchCall& call) {
  const Tensor& first = call.args[0].to_tensor();
  std::vector<IValue> args(call.args.begin(), call.args.end());
  args[0] = fold(first, 0, call.count);
  return unflatten(call.op.call(args).to_tensor(), 0, {call.count, first.size(0)});
}

Rule rule_for(const Operator& op, Args args) {
  if (op.kind == OperatorKind::Pointwise) return pointwise;
  if (op.kind == OperatorKind::Reduction) return reduction;
  if (op.kind == OperatorKind::Gather) return gathering;
  if (op.is(Primitive::Scatter)) return scattering;
  if (op.is(Primitive::Matmul)) return product;
  if (op.is(Primitive::SparseMatmul)) return are_shared(args.subspan(1)) ? sparse_product : nullptr;
  if (const auto loop = RecurrenceCall::of({op, args}))
    return std::ranges::any_of(loop->parameters, is_batched) ? nullptr : recurrence;
  if (op.traits.batch_form == BatchForm::Leading) return leading;
  if (op.traits.batch_form != BatchForm::RowsOfFirst || !are_shared(args.subspan(1))) return nullptr;
  // In a batch of products, the first dimension belongs to both operands.
  return op.traits.products == Products::Matrix && args[0].to_tensor().dim() != 2 ? nullptr : rows_of_first;
}

}  // namespace

std::optional<IValue> apply_batch_rule(const Operator& op, Args args, Size count) {
  const Rule rule = rule_for(op, args);
  if (!rule) return std::nullopt;
  const BatchCall call{op, args, count, shapes_for_one(op, args)};
  Tensors shapes;
  for_each_tensor(as_args(call.shapes), [&](const Tensor& shape) { shapes.push_back(shape); });
  auto shape = shapes.begin();
  return map_tensors(rule(call), [&](const Tensor& samples) {
    const Tensor& one = *shape++;
    return batched(in_layout(cast(samples, one.dtype()), batch_layout(one.geometry(), count)));
  });
}

}  // namespace relight
