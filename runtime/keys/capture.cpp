#include "runtime/keys/capture.h"

#include <algorithm>

#include "ir/budget.h"
#include "ir/sizes/size_tape.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/fallback/evaluate_number.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/complex.h"

namespace relight {
namespace {

constexpr int64_t most_known_floats = 256;
constexpr int64_t most_known_integers = int64_t{1} << 16;
/// What one call takes at the peak of planning: its nodes in all passes, its kernel's description, and its step.
constexpr int64_t planning_bytes_per_call = 8 << 10;

/// Whether a result is better computed now than by the plan. Floats count as small if they are no larger than an
/// argument, since that holds or fails for all input sizes alike, and so does not multiply the kernels.
bool is_small(const IValue& results, Args args) {
  int64_t largest_argument = 0;
  for_each_tensor(args, [&](const Tensor& tensor) {
    largest_argument = std::max<int64_t>(largest_argument, tensor.geometry().hint().span());
  });
  bool small = true;
  for_each_tensor(as_args(results), [&](const Tensor& result) {
    const int64_t limit = is_integral(result.dtype()) ? most_known_integers : most_known_floats;
    small = small && result.numel().hint() <= std::max(limit, largest_argument);
  });
  return small;
}

template <class Predicate>
bool all_tensors(Args args, Predicate predicate) {
  bool holds = true;
  for_each_tensor(args, [&](const Tensor& tensor) { holds = holds && std::invoke(predicate, tensor); });
  return holds;
}

bool is_single_number(const Tensor& tensor) { return is_same(tensor.numel(), 1); }

/// Whether each result is a tensor that fills a storage of its own.
bool are_fresh(const IValue& results, Args args) {
  boost::container::small_vector<const Storage*, 8> taken;
  for_each_tensor(args, [&](const Tensor& tensor) { taken.push_back(tensor.storage().get()); });
  const auto is_fresh = [&](const IValue& result) {
    if (!result.is_dense_tensor() || result.to_tensor().is_quantized()) return false;
    const Tensor& tensor = result.to_tensor();
    const bool is_new = std::ranges::count(taken, tensor.storage().get()) == 0;
    taken.push_back(tensor.storage().get());
    return is_new && tensor.storage()->bytes() == tensor.numel() * size_of(tensor.dtype()) &&
           tensor.geometry().is_always_dense();
  };
  const bool is_sequence = results.is(IValue::Kind::Tuple) || results.is(IValue::Kind::List);
  return std::ranges::all_of(is_sequence ? Args(results.items()) : as_args(results), is_fresh);
}

IValue call_with(DispatchKeySet keys, const Operator& op, Args args) {
  const LocalKeys local(keys);
  return op.call(args);
}

/// As `evaluate_known`, for a formula on single numbers, but it pins nothing.
Tensor evaluate_formula(const Formula& formula, Args args, const Tensor& shape) {
  ExprGraph graph;
  return Tensor::scalar(evaluate_number(formula.build(graph, args), args), shape.dtype()).view(shape.geometry());
}

/// A new tensor like `shape`, with the one element of `tensor`. It pins nothing either.
Tensor sole_number(const Tensor& tensor, const Tensor& shape) {
  const LocalKeys none({});
  return Tensor::scalar(item(tensor), shape.dtype()).view(shape.geometry());
}

}  // namespace

void Capture::set_location(const Location& location) {
  builder_.location = location;
  if (SizeTape* tape = builder_.position->graph().size_tape.get()) tape->location = location;
}

Tensor Capture::bind(Value* value) {
  Tensor tensor = meta_tensor(*value);
  roots_[tensor.storage().get()] = {tensor.storage(), value};
  return tensor;
}

Value* Capture::known_root(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const Scalar* number = tensor.storage()->variable_number(dtype);
  if (!number)
    return builder_.constant(tensor.view(Geometry::contiguous({tensor.storage()->bytes() / size_of(dtype)})));
  // A kernel takes it as a parameter.
  static const Operator& multiply = find_operator("aten::mul.Scalar");
  const std::array<IValue, 2> factors{Tensor::scalar(1, dtype), *number};
  return value_of(emit(multiply, factors, Tensor::meta(dtype, Dims())));
}

Value* Capture::value_of(const Tensor& tensor) {
  if (tensor.has_data() && !tensor.is_variable())
    return builder_.constant(tensor.view(tensor.geometry().with({})));  // A handle that nothing rebinds.
  if (tensor.has_data() && !roots_.contains(tensor.storage().get())) {
    Value* const value = known_root(tensor);
    roots_[tensor.storage().get()] = {tensor.storage(), value};
  }
  const auto root = roots_.find(tensor.storage().get());
  if (root == roots_.end()) throw NeedsData("it takes a tensor that has no elements");
  if (root->second.value->type()->dtype() != tensor.dtype()) throw NeedsData(viewed_as_another_type);
  Value* base = root->second.value;
  if (is_same(base->type()->geometry(), tensor.geometry())) return base;
  Value*& view = root->second.last_view;
  if (!view || !is_same(view_geometry(*view->node()), tensor.geometry()))
    view = builder_.node(prim::view, {base})->size_(attr::offset, tensor.offset())->add_output(IValue(tensor).type());
  return view;
}

Tensor Capture::as_value(const Tensor& tensor) {
  const auto root = roots_.find(tensor.storage().get());
  if (root == roots_.end() || root->second.value->type()->dtype() == tensor.dtype()) return tensor;
  if (tensor.has_data() && !tensor.is_variable()) return tensor;
  const Type& type = *root->second.value->type();
  const LocalKeys recorded({DispatchKey::Capture});
  Tensor elements = compute_view(tensor, {tensor.storage(), type.dtype(), type.geometry()});
  if (!elements.defined()) throw NeedsData(viewed_as_another_type);
  return elements;
}

Value* Capture::value_of(const IValue& argument) {
  if (argument.is_tensor()) return value_of(as_value(argument.to_tensor()));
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
  const std::array<IValue, 2> operands{base, part};
  const bool is_variable = base.is_variable() || part.is_variable() || window.is_variable();
  if (base.has_data() && part.has_data() && !is_variable && is_small(base, std::span(operands).last(1))) {
    const LocalKeys none({});
    const Tensor result = clone(base);
    copy_(result.view(window), part);
    return result;
  }
  JitNode& node = add_node(prim::overwrite, {value_of(base), value_of(as_value(part))});
  node.sizes_(attr::strides, window.strides)->size_(attr::offset, window.offset);
  const Tensor result = bind(node.add_output(IValue(base).type()));
  if (postponed_.covers(operands) && is_small(result, std::span(operands).last(1))) postponed_.add(result);
  return result;
}

JitNode& Capture::add_node(Symbol kind, const Values& inputs) {
  count_call();
  return *builder_.node(kind, inputs);
}

void Capture::count_call() {
  checkpoint();
  BudgetScope::require_memory(static_cast<int64_t>(++size_) * planning_bytes_per_call);
}

std::optional<std::vector<IValue>> Capture::as_known(Args args) {
  if (!postponed_.covers(args)) return std::nullopt;
  std::optional<std::vector<IValue>> known = postponed_.computed(args);
  check(known.has_value(), "it reads the elements of a tensor that follows from variable sizes");
  return known;
}

IValue Capture::record(const Operator& op, Args args) {
  const bool is_pure = !op.traits.is_random;
  const bool is_known = is_pure && all_tensors(args, &Tensor::has_data);
  const bool is_composite = op.kind == OperatorKind::Composite;

  IValue shapes;
  try {
    shapes = infer_shapes(op, args);
  } catch (const NeedsData&) {
    if (is_known) return evaluate_known(op, args);
    if (is_composite) throw MustDecompose();
    if (const auto known = is_pure ? as_known(args) : std::nullopt) return evaluate_known(op, *known);
    throw;
  }
  if (op.is(Primitive::Empty)) return bind(builder_.value(prim::empty, {}, shapes.type()));
  if (is_known && std::ranges::none_of(args, &IValue::is_variable)) {
    if (is_small(shapes, args)) return call_with({}, op, args);
  } else if (is_known && all_tensors(args, is_single_number) && all_tensors(as_args(shapes), is_single_number)) {
    if (is_composite) throw MustDecompose();
    if (op.kind == OperatorKind::Reduction) return sole_number(args[0].to_tensor(), shapes.to_tensor());
    return op.formula ? evaluate_formula(*op.formula, args, shapes.to_tensor()) : evaluate_known(op, args);
  }
  if (are_fresh(shapes, args)) {
    IValue results = emit(op, args, shapes);
    if (is_pure && postponed_.covers(args) && is_small(results, args)) postponed_.add(op, args, results);
    return results;
  }
  if (is_composite) throw MustDecompose();
  check(!is_pure || !is_small(shapes, args) || !postponed_.covers(args),
        "it views a tensor that follows from variable sizes");
  throw NeedsData("its results are not all new tensors");
}

IValue Capture::emit(const Operator& op, Args args, const IValue& shapes) {
  count_call();
  draws_random_numbers_ |= op.traits.is_random;
  Values inputs;
  for (const IValue& argument : args) inputs.push_back(value_of(argument));
  JitNode* node = builder_.node(op.schema.name, inputs);
  node->set_schema(&op.schema);
  if (shapes.is(IValue::Kind::List)) node = builder_.node(prim::list_unpack, {node->add_output(shapes.type())});
  return map_tensors(shapes, [&](const Tensor& shape) { return bind(node->add_output(IValue(shape).type())); });
}

}  // namespace relight
