#include "runtime/ops/pointwise/marked_views.h"

#include "runtime/ops/functional.h"

namespace relight {

Tensor apply(const Tensor& tensor, DispatchKey mark) {
  return mark == DispatchKey::Conjugate ? call<"aten::conj_physical">(tensor) : call<"aten::neg">(tensor);
}

Tensor toggle(const Tensor& tensor, DispatchKey mark) {
  return tensor.with_keys(tensor.keys().has(mark) ? tensor.keys() - DispatchKeySet{mark}
                                                  : tensor.keys() | DispatchKeySet{mark});
}

Tensor resolve(const Tensor& tensor, DispatchKey mark) {
  return tensor.keys().has(mark) ? apply(toggle(tensor, mark), mark) : tensor;
}

}  // namespace relight
