#include "runtime/keys/nested/rules.h"

#include <algorithm>

namespace relight::nested {
namespace {

Tensors tensors_in(Args args) {
  Tensors tensors;
  for_each_tensor(args, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

Tensors nested_among(Args args) {
  Tensors tensors = tensors_in(args);
  std::erase_if(tensors, [](const Tensor& tensor) { return !is_nested(tensor); });
  if (tensors.empty()) fail(ErrorKind::Usage, "a kernel for nested tensors was called without one");
  return tensors;
}

IValue call_mapped(const Operator& op, Args args, const std::function<Tensor(const Tensor&)>& map) {
  std::vector<IValue> mapped;
  for (const IValue& argument : args) mapped.push_back(map_tensors(argument, map));
  return op.call(mapped);
}

/// Whether `operand` can be broadcast against the values of `leader` as a whole.
bool broadcasts_with_values(const Tensor& operand, const Ragged& leader) {
  const int64_t missing = leader.values.dim() - operand.dim();
  if (is_nested(operand)) {
    const auto ragged = Ragged::of(operand);
    return ragged && missing == 0 && ragged->dim == leader.dim && ragged->is_aligned_with(leader);
  }
  const auto is_repeated = [&](int64_t dim) { return dim < missing || operand.size(dim - missing) == 1; };
  return missing >= 0 && is_repeated(0) && is_repeated(leader.dim);
}

/// A component that happens to have size 1 in a ragged dimension does not broadcast.
void check_broadcast(const Tensor& a, const Tensor& b) {
  check(a.dim() == b.dim() && a.size(0) == b.size(0), "the nested tensors {} and {} do not broadcast", a, b);
  const Tensors left = components_of(a);
  const Tensors right = components_of(b);
  for (int64_t dim = 1; dim < a.dim(); ++dim) {
    const auto size_of_component = [&](const Tensor& component) { return component.size(dim - 1); };
    check(regular_size(a, dim) == 1 || regular_size(b, dim) == 1 ||
              std::ranges::equal(left, right, {}, size_of_component, size_of_component),
          "the components of the nested tensors differ in dimension {}", dim);
  }
}

bool names_dims(const Argument& argument) {
  return argument.name == "dim" || argument.name == "start_dim" || argument.name == "end_dim";
}

}  // namespace

const CppFunction* default_kernel(const Operator& op) {
  static const auto* const kernel = new CppFunction(elementwise);  // Never freed: tables point to it.
  const Operator& pure = op.pure_variant ? *op.pure_variant : op;
  return pure.kind == OperatorKind::Pointwise && !pure.is(Primitive::Copy) ? kernel : nullptr;
}

void serve(Library& library, std::initializer_list<const char*> names, const CppFunction& kernel) {
  for (const char* name : names) library.impl(name, DispatchKey::CompositeImplicitAutogradNestedTensor, kernel);
}

IValue elementwise(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Tensors operands = nested_among(args);
  const bool writes = op.writes(args);
  check(!writes || is_nested(args[0].to_tensor()), "a nested tensor cannot be written to one that is not");
  const auto leader = Ragged::of(operands[0]);
  const auto suits = [&](const Tensor& operand) { return broadcasts_with_values(operand, *leader); };
  if (leader && std::ranges::all_of(tensors_in(args), suits)) {
    const IValue result = call_mapped(
        op, args, [](const Tensor& tensor) { return is_nested(tensor) ? Ragged::of(tensor)->values : tensor; });
    return writes ? args[0] : map_tensors(result, [&](const Tensor& values) { return leader->with(values); });
  }
  for (const Tensor& other : std::span(operands).subspan(1)) check_broadcast(operands[0], other);
  for (const Tensor& tensor : tensors_in(args))
    check(tensor.dim() <= operands[0].dim(), "the nested tensor {} cannot be broadcast to {}", operands[0], tensor);
  return per_component(op, args, true);
}

IValue along_dims(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Tensor& self = args[0].to_tensor();
  check(is_nested(self), "only its first argument may be nested");
  Dims all;
  std::vector<IValue> for_component(args.begin(), args.end());
  for (size_t i = 0; i < args.size(); ++i) {
    if (!names_dims(op.schema.arguments[i]) || args[i].is_none()) continue;
    const bool is_single = args[i].is(IValue::Kind::Int);
    Dims dims = is_single ? Dims{args[i].to_int()} : args[i].to_dims();
    for (Size& dim : dims) dim = all.emplace_back(wrap_dim(dim, self.dim())) - 1;
    for_component[i] = is_single ? IValue(dims[0]) : IValue(dims);
  }
  check(!all.empty() && std::ranges::min(all) > 0, "it cannot work across the components of a nested tensor");

  const auto ragged = Ragged::of(self);
  const bool are_before = ragged && std::ranges::max(all) < ragged->dim;
  if (!are_before && (!ragged || std::ranges::min(all) <= ragged->dim)) return per_component(op, for_component);
  return map_tensors(op.call(replaced(args, 0, ragged->values)), [&](const Tensor& values) {
    return ragged->with(values, ragged->dim + (are_before ? values.dim() - self.dim() : 0));
  });
}

IValue on_last_dims(const Operator& op, Args args, size_t position, int64_t count) {
  const Tensor& self = args[position].to_tensor();
  check(is_nested(self) && nested_among(args).size() == 1, "only its argument '{}' may be nested",
        op.schema.arguments[position].name);
  const auto ragged = Ragged::of(self);
  if (!ragged || ragged->dim >= self.dim() - count) return per_component(op, args);
  return map_tensors(op.call(replaced(args, position, ragged->values)),
                     [&](const Tensor& values) { return ragged->with(values); });
}

IValue per_component(const Operator& op, Args args, bool splits_dense) {
  const Tensor first = nested_among(args)[0];
  const int64_t count = first.size(0);
  std::vector<Tensors> operands;
  for (const Tensor& tensor : tensors_in(args)) {
    if (is_nested(tensor)) {
      operands.push_back(components_of(tensor));
    } else if (splits_dense && tensor.dim() == first.dim()) {
      operands.push_back(call<"aten::unbind.int", Tensors>(tensor, 0));
      if (operands.back().size() == 1) operands.back() = Tensors(count, operands.back()[0]);
    } else {
      operands.emplace_back(count, tensor);
    }
    check(std::ssize(operands.back()) == count, "{} does not have the {} components of {}", tensor, count, first);
  }
  if (count == 0) {
    check(op.schema.results.size() == 1 && op.schema.results[0].type->is(TypeKind::Tensor),
          "the nested tensor has no components");
    return first;
  }

  IValue last;
  std::vector<Tensors> results;
  for (int64_t i = 0; i < count; ++i) {
    auto operand = operands.begin();
    last = call_mapped(op, args, [&](const Tensor& /*whole*/) { return (*operand++)[i]; });
    const Tensors tensors = tensors_in(as_args(last));
    check(i == 0 || tensors.size() == results.size(), "the components give different numbers of results");
    results.resize(tensors.size());
    for (size_t j = 0; j < tensors.size(); ++j) results[j].push_back(tensors[j]);
  }
  if (op.writes(args)) return args[0];
  auto result = results.begin();
  return map_tensors(last, [&](const Tensor& /*component*/) { return from_results(first, *result++); });
}

Tensor from_results(const Tensor& self, const Tensors& results) {
  const Tensor& values = self.parts()->tensors.back();
  const auto is_view = [&](const Tensor& result) { return result.storage() == values.storage(); };
  return std::ranges::all_of(results, is_view) ? over(values, results, is_jagged(self))
                                               : join(results, is_jagged(self));
}

std::vector<IValue> replaced(Args args, size_t position, IValue value) {
  std::vector<IValue> all(args.begin(), args.end());
  all[position] = std::move(value);
  return all;
}

}  // namespace relight::nested
