#include "runtime/dispatch/operator.h"

#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch_table.h"

namespace relight {

IValue Operator::call(Args args) const {
  if (kind == OperatorKind::Builtin) return body(args);
  DispatchKeySet keys;
  for_each_tensor(args, [&](const Tensor& tensor) { keys = keys | tensor.keys(); });
  return redispatch(LocalKeys::applied_to(keys), args);
}

IValue Operator::redispatch(DispatchKeySet keys, Args args) const {
  const CppFunction& kernel = select_kernel(*this, keys);
  return kernel(*this, keys, args);
}

bool Operator::may_alias() const {
  return traits.may_return_input || std::ranges::any_of(schema.results, &Argument::is_aliased);
}

bool Operator::writes(Args args) const {
  return schema.is_mutable() || traits.is_conservative ||
         (!traits.hidden_writes.empty() && args[traits.writes_if].to_bool());
}

IValue map_tensors(const IValue& value, const std::function<Tensor(const Tensor&)>& map) {
  if (value.is_tensor()) return map(value.to_tensor());
  const bool is_list = value.is(IValue::Kind::List) && value.to_list().element_type->may_contain(TypeKind::Tensor);
  if (!is_list && !value.is(IValue::Kind::Tuple)) return value;
  std::vector<IValue> items;
  for (const IValue& item : value.items()) items.push_back(map_tensors(item, map));
  return is_list ? IValue::list(value.to_list().element_type, std::move(items)) : IValue::tuple(std::move(items));
}

}  // namespace relight
