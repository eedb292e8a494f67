#include "runtime/keys/vmap/vmap.h"

#include "ir/values/parts.h"
#include "runtime/keys/functionalize.h"
#include "runtime/keys/quantized.h"
#include "runtime/keys/vmap/batch_rules.h"
#include "runtime/keys/vmap/samples.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/marked_views.h"

namespace relight {
namespace {

/// These have seen the call on one sample, and must not see those on the batch too.
constexpr DispatchKeySet per_sample_keys{DispatchKey::Vmap, DispatchKey::ADInplaceOrView,
                                         DispatchKey::AutogradFunctionality, DispatchKey::AutocastCPU};

/// The number of samples, if any of `args` is batched.
std::optional<Size> count_in(Args args) {
  std::optional<Size> count;
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (!count && is_batched(tensor)) count = tensor.parts()->tensors[0].size(0);
  });
  return count;
}

}  // namespace

Vmap* Vmap::current() { return LocalKeys::current().has(DispatchKey::Vmap) ? ThreadState::current().vmap : nullptr; }

Tensor Vmap::newest(const Tensor& tensor) const {
  const auto found = promoted_.find(tensor.storage().get());
  if (found == promoted_.end()) return tensor;
  return with_marks_of(tensor, {found->second.batched, tensor.dtype(), tensor.geometry()})
      .with_quantizer(tensor.quantizer());
}

Tensor Vmap::writable(const Tensor& target, Size count) {
  if (is_batched(target) || is_promoted(target)) return newest(target);
  const Functionalizer* const functionalizer = ThreadState::current().functionalizer;
  if (functionalizer && functionalizer->is_input(target))
    throw NeedsData("it writes what differs among the samples to a tensor that they shared when its region began");

  const std::shared_ptr<Storage>& storage = target.storage();
  const auto blank = blanks_.extract(storage.get());
  const Size elements = storage->bytes() / size_of(target.dtype());
  const bool fills_storage = target.numel() == elements && target.geometry().is_dense();
  Geometry whole = fills_storage ? target.geometry() : Geometry::contiguous({elements});
  if (blank && blank.mapped().geometry.numel() == elements) whole = blank.mapped().geometry;
  const Geometry layout = batch_layout(whole, count);
  const Tensor samples =
      blank ? empty(layout, target.dtype())
            : copy_as(all_samples({storage, target.dtype(), whole}, count), target.dtype(), layout.strides);

  std::erase_if(promoted_, [](const auto& entry) { return entry.second.original.expired(); });
  promoted_[storage.get()] = {storage, batched(samples).storage()};
  return newest(target);
}

IValue Vmap::call_once(const Operator& op, DispatchKeySet keys, Args args) {
  for_each_tensor(args, [&](const Tensor& tensor) { blanks_.erase(tensor.storage().get()); });
  const ExcludeKeys shared({DispatchKey::Vmap});
  IValue results = op.redispatch(keys.below(DispatchKey::Vmap), args);
  if (op.is(Primitive::Empty)) {
    const Tensor& blank = results.to_tensor();
    blanks_[blank.storage().get()] = {blank.storage(), blank.geometry()};
  }
  return results;
}

IValue Vmap::loop(const Operator& op, Args args, Size count) {
  const ExcludeKeys on_batch(per_sample_keys);
  std::vector<IValue> own(args.begin(), args.end());
  for (size_t i = 0; i < own.size(); ++i) {
    if (op.writes(args) && op.may_write(i) && !op.traits.is_conservative)
      own[i] = map_tensors(own[i], [&](const Tensor& target) { return writable(target, count); });
  }
  return call_for_each_sample(op, own, count);
}

IValue Vmap::decompose(const Operator& op, DispatchKeySet keys, Args args, Size count) {
  if (op.traits.ends_region && keys.has(DispatchKey::Functionalize)) throw NeedsData(only_interpreted);
  const int64_t writes_before = writes_;
  try {
    const IValue results =
        has_quantized_arguments(keys, args) ? op.redispatch({DispatchKey::QuantizedCPU}, args) : op.body(args);
    return op.may_alias() ? results : map_tensors(results, [&](const Tensor& result) { return newest(result); });
  } catch (const DiffersAmongSamples&) {
    if (op.writes(args) && writes_ != writes_before) throw;  // It could not be done again.
    return loop(op, args, count);
  }
}

IValue Vmap::call_batched(const Operator& op, DispatchKeySet keys, Args args, Size count) {
  if (op.is(Primitive::Contents)) throw DiffersAmongSamples("the model reads the elements of a tensor");
  if (has_quantized_arguments(keys, args))
    return op.body || quantized_kernel(op) ? decompose(op, keys, args, count) : loop(op, args, count);
  {
    const ExcludeKeys on_batch(per_sample_keys);
    if (op.is(Primitive::Write)) {
      op.shape_rule(args);
      write_samples(writable(args[0].to_tensor(), count), args[1].to_tensor());
      return {};
    }
    if (std::optional<IValue> results = apply_batch_rule(op, args, count)) return std::move(*results);
  }
  return op.body ? decompose(op, keys, args, count) : loop(op, args, count);
}

IValue Vmap::dispatch(const Operator& op, DispatchKeySet keys, Args args) {
  Vmap* const vmap = ThreadState::current().vmap;
  if (!vmap || op.kind == OperatorKind::View) return op.redispatch(keys.below(DispatchKey::Vmap), args);
  if (op.is(Primitive::Write)) ++vmap->writes_;

  std::vector<IValue> redirected;
  for (const IValue& argument : args)
    redirected.push_back(map_tensors(argument, [&](const Tensor& tensor) { return vmap->newest(tensor); }));
  std::optional<Size> count = count_in(redirected);
  if (!count && !op.traits.is_random) return vmap->call_once(op, keys, args);
  if (!count) count = vmap->count_;
  if (!count) throw NeedsData("each sample draws its own random numbers");
  // A definition may return or rebind the handles that it was given, and its own calls are redirected.
  if (op.kind == OperatorKind::Composite) return vmap->decompose(op, keys, args, *count);
  return vmap->call_batched(op, keys, redirected, *count);
}

}  // namespace relight
