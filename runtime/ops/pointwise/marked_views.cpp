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

Tensor with_marks_of(const Tensor& model, Tensor tensor) {
  if (tensor.is_zero() != model.is_zero()) tensor = toggle(tensor, DispatchKey::ZeroTensor);
  if (tensor.is_conj() != model.is_conj()) tensor = toggle(tensor, DispatchKey::Conjugate);
  return tensor.is_neg() != model.is_neg() ? toggle(tensor, DispatchKey::Negative) : tensor;
}

Tensor resolve(const Tensor& tensor, DispatchKey mark) {
  return tensor.keys().has(mark) ? apply(toggle(tensor, mark), mark) : tensor;
}

}  // namespace relight
