// libtorch prints tensors and other values just as TorchScript's `str` does.
#include <iostream>

#include "api/libtorch/native.h"
#include "runtime/ops/script/formatting.h"
#include "runtime/ops/script/tensor_text.h"

namespace own = relight::libtorch;

namespace at::inline on_relight {

std::string Tensor::toString() const {
  if (!defined()) return "UndefinedType";
  return c10::str(is_quantized() ? "Quantized" : "", is_meta() ? "Meta" : "CPU", scalar_type(), "Type");
}

void Tensor::print() const {
  std::cerr << (defined() ? c10::str('[', toString(), ' ', sizes(), "]\n") : "[UndefinedTensor]\n");
}

std::ostream& print(std::ostream& out, const Tensor& tensor, int64_t width) {
  if (!tensor.defined()) return out << "[ Tensor (undefined) ]";
  if (tensor.is_meta()) return out << fmt::format("[ {}{{{}}} ]", tensor.toString(), fmt::join(tensor.sizes(), ","));
  return out << own::guarded([&] { return relight::tensor_text(own::native(tensor), width); });
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return print(out, tensor, relight::usual_line_width);
}

void print(const Tensor& tensor, int64_t width) { print(std::cout, tensor, width); }

}  // namespace at::inline on_relight

namespace c10::inline on_relight {

std::ostream& IValue::print(std::ostream& out) const {
  return out << own::guarded([&] { return relight::text_of(own::native(*this)); });
}

}  // namespace c10::inline on_relight
