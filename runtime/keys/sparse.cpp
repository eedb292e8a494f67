#include "runtime/keys/sparse.h"

#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/sparse/layouts.h"
#include "runtime/ops/sparse/serving.h"

namespace relight {
namespace {

[[noreturn]] void refuse(const Operator& op, Args args, std::string_view reason) {
  fail(ErrorKind::Unsupported, "{} cannot take a {} tensor{}; convert that with to_dense()", op.schema.full_name(),
       sparse_layout_among(args), reason);
}

IValue without_kernel(const Operator& op, DispatchKeySet /*keys*/, Args args) { refuse(op, args, ""); }

bool keeps_zero(const Operator& op, Args args) {
  std::vector<IValue> at_zero;
  for (const IValue& argument : args)
    at_zero.push_back(argument.is_tensor() ? Tensor::scalar(0, argument.to_tensor().dtype()) : argument.with({}));
  const LocalKeys unrecorded({});
  return !item(op.call(at_zero).to_tensor()).to_bool();
}

IValue apply_formula(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  if (std::ranges::count_if(args, &IValue::is_tensor) != 1) refuse(op, args, " beside another tensor");
  if (!keeps_zero(op, args)) refuse(op, args, ", since it would change the zeros");
  return with_own_memory(call_on_coalesced_values(op, args), args);
}

/// The values are written where the result surely has the same structure, so that their views see it.
IValue apply_in_place(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Tensor& self = args[0].to_tensor();
  const Tensor result = op.pure_variant->call(args).to_tensor();
  check(category(result.dtype()) <= category(self.dtype()) && result.sizes() == self.sizes() &&
            (is_sparse(result) || !is_sparse(self)),
        "the result {} cannot be written to {}", result, self);
  const auto is_other_sparse = [](const IValue& value) { return value.is_tensor() && is_sparse(value.to_tensor()); };
  if (!is_sparse(self)) {
    copy_(self, is_sparse(result) ? to_dense(result) : result);
  } else if (is_coalesced(result) == is_coalesced(self) && std::ranges::none_of(args.subspan(1), is_other_sparse)) {
    copy_(values_of(self), values_of(result));
  } else {
    rebind(self, cast(result, self.dtype()));
  }
  return self;
}

IValue pass_on(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  return op.redispatch({DispatchKey::SparseCPU}, args);
}

}  // namespace

const CppFunction* sparse_kernel(const Operator& op, DispatchKey key) {
  struct Kernels {
    CppFunction passing = pass_on;
    CppFunction formula = apply_formula;
    CppFunction in_place = apply_in_place;
    CppFunction refusing = without_kernel;
  };
  static const auto* const kernels = new Kernels;  // Never freed: tables point to them.
  if (!op.cpu_kernel) return nullptr;
  if (key != DispatchKey::SparseCPU) return &kernels->passing;
  if (op.formula) return &kernels->formula;
  return op.pure_variant ? &kernels->in_place : &kernels->refusing;
}

}  // namespace relight
