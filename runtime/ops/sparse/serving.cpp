#include "runtime/ops/sparse/serving.h"

#include <algorithm>

#include "runtime/cpp_function.h"
#include "runtime/dispatch/modes.h"
#include "runtime/ops/sparse/layouts.h"

namespace relight {
namespace {

void add_kernel(Library& library, std::string_view name, const std::function<IValue(const Operator&, Args)>& kernel) {
  library.impl(name, DispatchKey::SparseCPU, [kernel](const Operator& op, DispatchKeySet /*keys*/, Args args) {
    sparse_layout_among(args);  // Refuses a call that was sent to this key by hand.
    if (Modes::current().is_cpu_autocast_enabled) return op.redispatch({DispatchKey::AutocastCPU}, args);
    const IValue results = kernel(op, args);
    return op.may_alias() ? results : with_own_memory(results, args);
  });
}

IValue& sparse_among(std::vector<IValue>& args) {
  const auto found =
      std::ranges::find_if(args, [](const IValue& value) { return value.is_tensor() && is_sparse(value.to_tensor()); });
  if (found == args.end()) fail(ErrorKind::Usage, "a sparse kernel was called without a sparse operand");
  return *found;
}

}  // namespace

Parts::Kind sparse_layout_among(Args args) {
  std::optional<Parts::Kind> kind;
  for_each_tensor(args, [&](const Tensor& tensor) { kind = !kind && is_sparse(tensor) ? tensor.parts()->kind : kind; });
  if (!kind) fail(ErrorKind::Usage, "a sparse kernel was called without a sparse tensor");
  return *kind;
}

void serve_sparse_with(Library& library, OperatorNames names, IValue (*kernel)(const Operator&, Args)) {
  for (const std::string_view name : names) add_kernel(library, name, kernel);
}

void serve_sparse(Library& library, std::string_view name, const Kernel& kernel) {
  add_kernel(library, name, [kernel](const Operator& /*op*/, Args args) { return kernel(args); });
}

IValue call_on_values(const Operator& op, Args args) {
  std::vector<IValue> dense(args.begin(), args.end());
  IValue& operand = sparse_among(dense);
  const Tensor sparse = operand.to_tensor();
  operand = values_of(sparse);
  return with_values(sparse, op.call(dense).to_tensor());
}

IValue call_on_coalesced_values(const Operator& op, Args args) {
  std::vector<IValue> summed(args.begin(), args.end());
  IValue& operand = sparse_among(summed);
  operand = coalesce(operand.to_tensor());
  return call_on_values(op, summed);
}

IValue with_own_memory(const IValue& results, Args args) {
  std::vector<const Storage*> taken;
  for (const IValue& argument : args) {
    for_each_value(argument, [&](const IValue& part) {
      if (part.is_tensor() && has_strides(part.to_tensor())) taken.push_back(part.to_tensor().storage().get());
    });
  }
  return deep_copy(results, [&](const Tensor& part) {
    return std::ranges::count(taken, part.storage().get()) > 0 ? clone(part) : part;
  });
}

}  // namespace relight
