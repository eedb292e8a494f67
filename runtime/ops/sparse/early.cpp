#include "runtime/ops/sparse/early.h"

#include "runtime/autograd/backward.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {

Tensor early_if_known(const Tensors& inputs, Size count, const std::function<Tensor(const Tensors&)>& make) {
  if (!LocalKeys::current().has(DispatchKey::Functionalize) || count.is_variable()) return make(inputs);
  Tensors known;
  for (const Tensor& input : inputs) {
    if (!input.has_data() || input.is_variable() || needs_gradient(input)) return make(inputs);
    // Only a call sees what the region has written to a tensor.
    known.push_back(input.storage()->is_frozen ? input : clone(input));
    if (!known.back().has_data()) return make(inputs);
  }
  const LocalKeys unrecorded({});
  return make(known);
}

}  // namespace relight
