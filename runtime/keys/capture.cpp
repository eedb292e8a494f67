#include "runtime/keys/capture.h"

#include <algorithm>

#include "ir/budget.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

constexpr int64_t most_known_floats = 256;
constexpr int64_t most_known_integers = int64_t{1} << 16;
/// What one call takes at the peak of planning: its nodes in all passes, its kernel's description, and its step.
constexpr int64_t planning_bytes_per_call = 8 << 10;

/// Whether a result is better computed now than by the plan. Floats count as small if they are no larger than an
/// argument, since that holds or fails for all input sizes alike, and so does not multiply the kernels.
bool is_small(const IValue& results, int64_t largest_argument) {
  bool small = true;
  for_each_tensor(as_args(results), [&](const Tensor& result) {
    const int64_t limit = is_integral(result.dtype()) ? most_known_integers : most_known_floats;
    small = small && result.numel() <= std::max(limit, largest_argument);
  });
  return small;
}

/// Whether each result is a tensor that fills a storage of its own.
bool are_fresh(const IValue& results, Args args) {
  boost::container::small_vector<const Storage*, 8> taken;
  for_each_tensor(args, [&](const Tensor& tensor) { taken.push_back(tensor.storage().get()); });
  const auto is_fresh = [&](const IValue& result) {
    if (!result.is_tensor() || result.to_tensor().is_quantized()) return false;
    const Tensor& tensor = result.to_tensor();
    const bool is_new = std::ranges::count(taken, tensor.storage().get()) == 0;
    taken.push_back(tensor.storage().get());
    return is_new && tensor.geometry().is_dense() &&
           tensor.storage()->bytes() == tensor.numel() * size_of(tensor.dtype());
  };
  const bool is_sequence = results.is(IValue::Kind::Tuple) || results.is(IValue::Kind::List);
  return std::ranges::all_of(is_sequence ? Args(results.items()) : as_args(results), is_fresh);
}

IValue call_with(DispatchKeySet keys, const Operator& op, Args args) {
  const LocalKeys local(keys);
  return op.call(args);
}

}  // namespace

Tensor Capture::bind(Value* value) {
  Tensor tensor = meta_tensor(*value);
  roots_[tensor.storage().get()] = {tensor.storage(), value};
  return tensor;
}

Value* Capture::value_of(const Tensor& tensor) {
  if (tensor.has_data()) return builder_.constant(tensor.view(tensor.geometry()));  // A handle that nothing rebinds.
  const auto root = roots_.find(tensor.storage().get());
  if (root == roots_.end()) throw NeedsData("it takes a tensor that has no elements");
  if (root->second.value->type()->dtype() != tensor.dtype()) throw NeedsData(viewed_as_another_type);
  Value* base = root->second.value;
  if (base->type()->geometry() == tensor.geometry()) return base;
  Value*& view = root->second.last_view;
  if (!view || view->node()->i(attr::offset) != tensor.offset() || view->type()->geometry().sizes != tensor.sizes() ||
      view->type()->geometry().strides != tensor.strides())
    view = builder_.node(prim::view, {base})->i_(attr::offset, tensor.offset())->add_output(IValue(tensor).type());
  return view;
}

Value* Capture::value_of(const IValue& argument) {
  if (argument.is_tensor()) return value_of(argument.to_tensor());
  if (!argument.is(IValue::Kind::List)) return constant(argument);
  const List& list = argument.to_list();
  if (!list.element_type->may_contain(TypeKind::Tensor)) return constant(argument);
  Values items;
  for (const IValue& item : list.items) items.push_back(value_of(item));
  return builder_.list(list.element_type, items);
}

bool Capture::ConstantEqual::operator()(const IValue& a, const IValue& b) const {
  if (!a.is(IValue::Kind::List) || !b.is(IValue::Kind::List)) return identical(a, b);
  return same_type(*a.to_list().element_type, *b.to_list().element_type) &&
         std::ranges::equal(a.items(), b.items(), *this);
}

Value* Capture::constant(const IValue& value) {
  if (const auto known = constants_.find(value); known != constants_.end()) return known->second;
  const IValue copy = value.is(IValue::Kind::List) ? IValue::list(value.to_list().element_type, value.items()) : value;
  return constants_[copy] = builder_.constant(copy);  // The model may yet change its list.
}

IValue Capture::infer_shapes(const Operator& op, Args args) {
  Snapshot signature;
  signature.add_word(reinterpret_cast<intptr_t>(&op));
  const bool is_remembered = op.kind == OperatorKind::Composite &&
                             std::ranges::all_of(args, [&](const IValue& argument) { return signature.add(argument); });
  if (const auto known = is_remembered ? fresh_shapes_.find(signature.key()) : fresh_shapes_.end();
      known != fresh_shapes_.end())
    return known->second;
  IValue shapes = call_with({DispatchKey::Meta}, op, args);
  if (is_remembered && are_fresh(shapes, args)) fresh_shapes_.emplace(signature.key(), shapes);
  return shapes;
}

Tensor Capture::whole(const std::shared_ptr<Storage>& storage, DType dtype) const {
  if (const auto root = roots_.find(storage.get()); root != roots_.end()) {
    const Type& type = *root->second.value->type();
    if (type.geometry().is_dense()) return {storage, type.dtype(), type.geometry()};
  }
  return {storage, dtype, Geometry::contiguous({storage->bytes() / size_of(dtype)})};
}

Tensor Capture::overwrite(const Tensor& base, const Tensor& part, const Geometry& window) {
  if (base.has_data() && part.has_data() && is_small(base, part.numel())) {
    const LocalKeys none({});
    const Tensor result = clone(base);
    copy_(result.view(window), part);
    return result;
  }
  count_call();
  JitNode* node = builder_.node(prim::overwrite, {value_of(base), value_of(part)});
  node->is_(attr::strides, {window.strides.begin(), window.strides.end()})->i_(attr::offset, window.offset);
  return bind(node->add_output(IValue(base).type()));
}

void Capture::count_call() {
  checkpoint();
  BudgetScope::require_memory(static_cast<int64_t>(++size_) * planning_bytes_per_call);
}

IValue Capture::record(const Operator& op, Args args) {
  bool is_known = !op.traits.is_random;
  int64_t largest = 0;
  for_each_tensor(args, [&](const Tensor& tensor) {
    is_known = is_known && tensor.has_data();
    largest = std::max(largest, tensor.geometry().span());
  });
  const bool is_composite = op.kind == OperatorKind::Composite;

  IValue shapes;
  try {
    shapes = infer_shapes(op, args);
  } catch (const NeedsData&) {
    if (is_known) return call_with({}, op, args);
    if (is_composite) throw MustDecompose();
    throw;
  }
  if (op.is(Primitive::Empty)) return bind(builder_.value(prim::empty, {}, shapes.type()));
  if (is_known && is_small(shapes, largest)) return call_with({}, op, args);
  if (are_fresh(shapes, args)) return emit(op, args, shapes);
  if (is_composite) throw MustDecompose();
  throw NeedsData("its results are not all new tensors");
}

IValue Capture::emit(const Operator& op, Args args, const IValue& shapes) {
  count_call();
  Values inputs;
  for (const IValue& argument : args) inputs.push_back(value_of(argument));
  JitNode* node = builder_.node(op.schema.name, inputs);
  node->set_schema(&op.schema);
  if (shapes.is(IValue::Kind::List)) node = builder_.node(prim::list_unpack, {node->add_output(shapes.type())});
  return map_tensors(shapes, [&](const Tensor& shape) { return bind(node->add_output(IValue(shape).type())); });
}

}  // namespace relight
