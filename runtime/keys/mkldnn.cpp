#include "runtime/keys/mkldnn.h"

#include "ir/values/parts.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

bool is_mkldnn(const Tensor& tensor) { return wraps(tensor, Parts::Kind::Mkldnn); }

Tensor unwrapped(const Tensor& tensor) { return is_mkldnn(tensor) ? tensor.parts()->tensors[0] : tensor; }

Tensor as_mkldnn(const Tensor& dense) { return wrap({Parts::Kind::Mkldnn, {contiguous(dense)}}, dense.sizes()); }

bool starts_with_mkldnn(Args args) {
  std::optional<bool> first;
  for_each_tensor(args, [&](const Tensor& tensor) { first = first.value_or(is_mkldnn(tensor)); });
  return first.value_or(false);
}

}  // namespace

IValue call_on_dense_tensors(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const auto is_written = [&](size_t i) {
    return op.may_write(i) && args[i].is_tensor() && is_mkldnn(args[i].to_tensor());
  };
  std::vector<IValue> dense;
  for (size_t i = 0; i < args.size(); ++i) {
    dense.push_back(map_tensors(args[i], unwrapped));
    if (is_written(i)) dense[i] = call<"aten::alias">(dense[i]);  // The call may give this handle other sizes.
  }
  IValue results = op.call(dense);

  for (size_t i = 0; i < args.size(); ++i) {
    if (!is_written(i)) continue;
    const Tensor before = unwrapped(args[i].to_tensor());
    const Tensor& after = dense[i].to_tensor();
    if (after.storage() != before.storage() || !is_same(after.geometry(), before.geometry()))
      rebind(args[i].to_tensor(), as_mkldnn(after));
  }
  if (op.is(Primitive::Contents)) return results;
  const bool wraps_results = starts_with_mkldnn(args);
  return map_tensors(results, [&](const Tensor& result) {
    for (size_t i = 0; i < args.size(); ++i) {
      if (identical(result, dense[i])) return args[i].to_tensor();
    }
    return wraps_results && result.defined() && has_strides(result) ? as_mkldnn(result) : result;
  });
}

}  // namespace relight
