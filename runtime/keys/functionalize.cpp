#include "runtime/keys/functionalize.h"

#include "runtime/dispatch/modes.h"
#include "runtime/ops/indexing/update.h"

namespace relight {
namespace {

/// Copying less than this takes no longer than starting another region, or than a few more kernels.
constexpr int64_t least_bytes = 32 << 10;

bool fills_storage(const Tensor& tensor) {
  return tensor.storage()->bytes() == tensor.numel() * size_of(tensor.dtype()) && tensor.geometry().is_dense();
}

/// On a GPU, each slice of an update looks through the others for one that replaces it.
bool has_too_many_slices(const ScatterCall& scatter) {
  constexpr int64_t most_slices = 256;
  return Modes::current().device.type == DeviceType::CUDA && numel(broadcast_indices(scatter.indices)) > most_slices;
}

/// A formula that mixes precisions, as the same formula on floats. Within a fused kernel, all tensors have dimensions,
/// so it could no longer tell which of them to leave unrounded.
Tensor call_on_floats(const Operator& op, Args args) {
  const DType common = op.formula->operand_type(args);
  std::vector<IValue> widened(args.begin(), args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].is_tensor()) widened[i] = cast(cast(args[i].to_tensor(), op.formula->precision(args, i)), DType::Float);
  }
  return cast(op.call(widened).to_tensor(), common);
}

}  // namespace

Functionalizer::Functionalizer(Capture& capture, Lowering lowering)
    : capture_(capture), lowering_(std::move(lowering)) {}

Functionalizer& Functionalizer::current() {
  Functionalizer* const functionalizer = ThreadState::current().functionalizer;
  if (!functionalizer) internal_error("the key Functionalize or Capture is set, but nothing is being captured");
  return *functionalizer;
}

Tensor Functionalizer::newest(const Tensor& tensor) const {
  const auto version = versions_.find(tensor.storage().get());
  return version == versions_.end() ? tensor : Tensor(version->second.newest, tensor.dtype(), tensor.geometry());
}

Tensor Functionalizer::read(const Tensor& tensor) {
  if (const auto version = versions_.find(tensor.storage().get()); version != versions_.end())
    version->second.is_read = true;
  return newest(tensor);
}

Value* Functionalizer::contents_of(const Tensor& tensor) const {
  return capture_.value_of(capture_.whole(newest(tensor).storage(), tensor.dtype()));
}

IValue Functionalizer::dispatch(const Operator& op, Args args) {
  // A model that called an update itself would expect it to be pure.
  if (op.traits.ends_region || (!lowering_ && UpdateCall::of({op, args}))) throw NeedsData(only_interpreted);
  if (op.is(Primitive::Rebind) && pinned_.contains(args[0].identity()))
    throw NeedsData("it changes the sizes or strides of an argument or of state");
  if (op.kind == OperatorKind::View) return op.body(args);
  if (op.is(Primitive::Contents)) {
    Tensor current = newest(args[0].to_tensor());
    if (current.has_data()) return current;
    if (const auto known = capture_.as_known(as_args(current))) return known->front();
    throw NeedsData("it reads the elements of a tensor, which are known only when the model runs");
  }
  if (op.is(Primitive::Write)) {
    op.shape_rule(args);
    write(args[0].to_tensor(), args[1].to_tensor());
    return {};
  }
  if (op.is(Primitive::ScatterInPlace)) {
    const ScatterCall scatter = *ScatterCall::of({op, args});
    if (scatter.combine == Combine::Replace && !scatter.indices.empty() && may_update(scatter.self) &&
        scatter.source.dtype() == scatter.self.dtype() && numel(selected_sizes(scatter.self, scatter.indices)) > 0 &&
        !has_too_many_slices(scatter)) {
      record_update(scatter.self, as_update(scatter));
      return {};
    }
    leave_if_small(scatter.self, scatter.source.numel());
  }
  if (op.may_alias() || op.writes(args)) {
    if (!op.body) throw NeedsData("its C++ kernel writes an argument, or returns the memory of one");
    return op.body(args);
  }
  if (op.formula && op.formula->mixes_precisions(args)) return call_on_floats(op, args);
  if (std::optional<IValue> lowered = lowering_ ? lowering_(op, args) : std::nullopt) return std::move(*lowered);

  std::vector<IValue> current;
  if (!versions_.empty()) {
    for (const IValue& argument : args)
      current.push_back(map_tensors(argument, [&](const Tensor& tensor) { return read(tensor); }));
  }
  try {
    const LocalKeys below({DispatchKey::Capture});
    return op.call(versions_.empty() ? args : current);
  } catch (const MustDecompose&) {
    return op.body(args);
  }
}

void Functionalizer::pin(const Tensor& input) {
  pinned_.insert(input.identity());
  input_storages_.insert(input.storage().get());
}

bool Functionalizer::is_in_own_memory(const Tensor& tensor) const {
  const auto version = versions_.find(tensor.storage().get());
  return version == versions_.end() || version->second.is_update;
}

bool Functionalizer::may_update(const Tensor& target) const {
  return updatable_.contains(target.storage().get()) && is_in_own_memory(target) && !is_complex(target.dtype()) &&
         target.numel() > 0;
}

void Functionalizer::record_update(const Tensor& target, UpdateCall call) {
  const Size elements = target.storage()->bytes() / size_of(target.dtype());
  call.self = {newest(target).storage(), target.dtype(), Geometry::contiguous({elements})};
  call.source = read(call.source);
  if (call.starts.defined()) call.starts = read(call.starts);
  const LocalKeys below({DispatchKey::Capture});
  const Tensor result = update(call);
  capture_.add_node(prim::check, {capture_.value_of(result)});  // It is no output, and must still be done.
  versions_[target.storage().get()] = {.original = target.storage(), .newest = result.storage(), .is_update = true};
  has_updates_ = true;
}

void Functionalizer::leave_if_small(const Tensor& target, Size elements) const {
  constexpr int64_t small_share = 16;
  constexpr int most_copies = 16;
  const Storage* storage = target.storage().get();
  const auto version = versions_.find(storage);
  const bool is_first_write = is_in_own_memory(target);
  const bool is_copied =
      is_first_write ? input_storages_.contains(storage) : !lowering_ && version->second.copies > most_copies;
  if (!is_copied || elements.hint() * size_of(target.dtype()) * small_share > storage->bytes().hint() ||
      assume_below(storage->bytes(), least_bytes))
    return;
  throw NeedsData(
      is_first_write ? "it writes a small part of a large argument or state, which a plan would copy whole"
                     : "it keeps reading and writing small parts of a large tensor, which a plan would copy each time");
}

void Functionalizer::write(const Tensor& target, const Tensor& source) {
  if (target.numel() == 0) return;
  const int64_t all_bytes = target.storage()->bytes().hint();
  if (all_bytes >= least_bytes && 2 * target.numel().hint() * size_of(target.dtype()) <= all_bytes &&
      may_update(target))
    return record_update(target, as_update(target, source));
  leave_if_small(target, target.numel());
  if (target.storage()->is_frozen) internal_error("a frozen tensor is written");
  const LocalKeys below({DispatchKey::Capture});
  Tensor part = expand(read(source), target.sizes());
  if (fills_storage(target)) {
    const bool serves_as_it_is = part.dtype() == target.dtype() && fills_storage(part) &&
                                 part.geometry().is_equivalent(target.geometry()) && !part.storage()->is_frozen;
    if (!serves_as_it_is) part = copy_as(part, target.dtype(), target.strides());
  } else {
    Tensor base = capture_.whole(newest(target).storage(), target.dtype());
    if (base.dtype() != target.dtype()) {
      const Size bytes = base.storage()->bytes();
      if (bytes % size_of(target.dtype()) != 0) throw NeedsData(viewed_as_another_type);
      base =
          capture_.as_value({base.storage(), target.dtype(), Geometry::contiguous({bytes / size_of(target.dtype())})});
    }
    part = capture_.overwrite(base, cast(part, target.dtype()), target.geometry());
  }
  Version& version = versions_[target.storage().get()];
  version = {target.storage(), part.storage(), false,
             version.copies + (version.is_read && !fills_storage(target) ? 1 : 0)};
}

}  // namespace relight
