#include "runtime/keys/lazy_views.h"

#include <algorithm>

#include "runtime/ops/functional.h"
#include "runtime/ops/pointwise/marked_views.h"

namespace relight {

IValue resolve_lazy_views(const Operator& op, DispatchKeySet keys, Args args) {
  const DispatchKey mark = keys.highest();
  // A body only takes views and calls operators, so the marks reach those that read or write elements.
  if (op.body && (op.may_alias() || op.writes(args))) return op.redispatch(keys.below(mark), args);

  std::vector<std::pair<Tensor, Tensor>> written;  // A view, and the copy that stands for it.
  std::vector<IValue> resolved;
  for (size_t i = 0; i < args.size(); ++i) {
    const bool is_written = op.may_write(i);
    resolved.push_back(map_tensors(args[i], [&](const Tensor& tensor) {
      Tensor copy = resolve(tensor, mark);
      if (is_written && tensor.keys().has(mark)) written.emplace_back(tensor, copy);
      return copy;
    }));
  }
  const IValue results = op.redispatch(keys.below(mark), resolved);
  for (const auto& [view, copy] : written) copy_(toggle(view, mark), apply(copy, mark));
  return map_tensors(results, [&](const Tensor& result) {
    const auto source =
        std::ranges::find(written, result.identity(), [](const auto& pair) { return pair.second.identity(); });
    return source == written.end() ? result : source->first;
  });
}

}  // namespace relight
