#include "runtime/keys/zero_tensor.h"

#include <cmath>

#include "runtime/cpp_function.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/schemas.h"

namespace relight {
namespace {

constexpr DispatchKeySet zero_key{DispatchKey::ZeroTensor};

bool is_zero(const IValue& operand) { return operand.is_tensor() && operand.to_tensor().is_zero(); }

Tensor without_zero_key(const Tensor& tensor) {
  return tensor.is_zero() ? tensor.with_keys(tensor.keys() - zero_key) : tensor;
}

/// The call gives zeros, of the sizes and the type that its shape rule says.
IValue vanish(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Tensor shape = op.shape_rule(args).to_tensor();
  return zero_tensor(shape.sizes(), shape.dtype());
}

/// As in PyTorch, anything over a zero tensor is positive infinity, but for another such tensor.
IValue divide(const Operator& op, DispatchKeySet keys, Args args) {
  if (!is_zero(args[1])) return vanish(op, keys, args);
  const Tensor shape = op.shape_rule(args).to_tensor();
  return full(shape.sizes(), is_zero(args[0]) ? NAN : INFINITY, shape.dtype());
}

IValue add(const Operator& op, DispatchKeySet keys, Args args) {
  return is_zero(args[0]) && is_zero(args[1]) ? vanish(op, keys, args) : call_on_plain_zeros(op, keys, args);
}

const Family family("zero_tensor", [](Library& library) {
  library.composite(factory("_efficientzerotensor(SymInt[] size"), [](const Dims& sizes, std::optional<DType> dtype) {
    return zero_tensor(sizes, dtype.value_or(DType::Float));
  });
  library.builtin("aten::_is_zerotensor(Tensor self) -> bool", [](const Tensor& self) { return self.is_zero(); });
  for (const char* name : {"aten::mul.Tensor", "aten::mul.Scalar"}) library.impl(name, DispatchKey::ZeroTensor, vanish);
  for (const char* name : {"aten::div.Tensor", "aten::div.Scalar"}) library.impl(name, DispatchKey::ZeroTensor, divide);
  for (const char* name : {"aten::add.Tensor", "aten::sub.Tensor"}) library.impl(name, DispatchKey::ZeroTensor, add);
});

}  // namespace

Tensor zero_tensor(const Dims& sizes, DType dtype) {
  const Tensor zeros = expand(Tensor::scalar(0, dtype), sizes);
  return zeros.with_keys(zeros.keys() | zero_key);
}

IValue call_on_plain_zeros(const Operator& op, DispatchKeySet keys, Args args) {
  const DispatchKeySet below = keys.below(DispatchKey::ZeroTensor);
  if (op.kind == OperatorKind::View) return op.redispatch(below, args);
  std::vector<IValue> plain;
  for (size_t i = 0; i < args.size(); ++i) {
    check(!is_zero(args[i]) || !op.schema.arguments[i].is_written(),
          "ZeroTensors are immutable; write to a clone of it instead");
    plain.push_back(map_tensors(args[i], without_zero_key));
  }
  // What returns a view of its argument passes the key on, so that nothing can write the one element.
  return op.redispatch(below, op.body && op.may_alias() ? args : Args(plain));
}

}  // namespace relight
