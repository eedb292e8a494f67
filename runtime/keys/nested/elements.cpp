#include "runtime/keys/nested/rules.h"

// The operators that treat each element of a nested tensor alike, but are no formulas.
namespace relight::nested {
namespace {

/// For operators that map their first argument to tensors of its sizes, and see only the type of any other.
IValue on_values(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  std::vector<IValue> dense;
  for (const IValue& argument : args)
    dense.push_back(map_tensors(argument, [](const Tensor& x) { return is_nested(x) ? x.parts()->tensors[1] : x; }));
  const Tensor& self = args[0].to_tensor();
  IValue results = op.call(dense);
  if (!is_nested(self)) return results;
  if (identical(results, dense[0])) return self;
  return map_tensors(results, [&](const Tensor& values) {
    Parts parts = *self.parts();
    parts.tensors[1] = values;
    return wrap(std::move(parts), self.sizes());
  });
}

Tensor make_contiguous(const Tensor& self, int64_t format) {
  check(static_cast<MemoryFormat>(format) == MemoryFormat::Contiguous, "a nested tensor has no channels-last format");
  if (is_contiguous(self)) return self;
  const auto ragged = Ragged::of(self);
  if (ragged && (ragged->dim == 1 || ragged->is_jagged)) return ragged->with(contiguous(ragged->values));
  return join(components_of(self), is_jagged(self));
}

IValue copy_of(const Operator& op, DispatchKeySet keys, Args args) {
  const Tensor copy = on_values(op, keys, replaced(args, 1, {})).to_tensor();
  const bool keeps_layout = args[1].is_none() || static_cast<MemoryFormat>(args[1].to_int()) == MemoryFormat::Preserve;
  return keeps_layout ? copy : make_contiguous(copy, args[1].to_int());
}

Tensor idle_dropout(const Tensor& self, double /*p*/, bool is_training) {
  check(!is_training, "a nested tensor has no channels to drop");
  return self;
}

Tensor where_into(const Tensor& condition, const Tensor& self, const Tensor& other, const Tensor& out) {
  return call<"aten::copy_">(out, where(condition, self, other));
}

const Family family("nested_elements", [](Library& library) {
  serve(library,
        {"aten::abs", "aten::abs_", "aten::div.Tensor_mode", "aten::div.Scalar_mode", "aten::div_.Tensor_mode",
         "aten::div_.Scalar_mode", "aten::pow.Tensor_Scalar", "aten::pow_.Tensor_Scalar", "aten::log_sigmoid",
         "aten::masked_fill.Scalar", "aten::masked_fill.Tensor", "aten::masked_fill_.Scalar",
         "aten::masked_fill_.Tensor", "aten::threshold_backward", "aten::native_dropout_backward"},
        elementwise);
  serve(library,
        {"aten::copy_", "aten::fill_.Scalar", "aten::fill_.Tensor", "aten::zero_", "aten::normal_", "aten::uniform_",
         "aten::dropout_"},
        elementwise);
  serve(library,
        {"aten::alias", "aten::detach", "prim::data", "aten::to.device", "aten::to.dtype", "aten::to.other",
         "aten::to.dtype_layout", "aten::to.prim_Device", "aten::to.prim_dtype", "aten::to.prim_other",
         "aten::_to_copy", "aten::type_as", "aten::cpu", "aten::cuda", "aten::_autocast_to_reduced_precision",
         "aten::_autocast_to_full_precision"},
        on_values);
  serve(library,
        {"aten::empty_like", "aten::zeros_like", "aten::ones_like", "aten::full_like", "aten::rand_like",
         "aten::randn_like", "aten::randn_like.generator", "aten::dropout", "aten::native_dropout",
         "aten::alpha_dropout", "aten::positive", "aten::conj", "aten::resolve_conj", "aten::resolve_neg"},
        on_values);
  serve(library, {"aten::feature_dropout"}, idle_dropout);
  serve(library, {"aten::where.self_out"}, {where_into, NoInferSchemaTag()});
  serve(library, {"aten::clone"}, copy_of);
  serve(library, {"aten::contiguous"}, {make_contiguous, NoInferSchemaTag()});
});

}  // namespace
}  // namespace relight::nested
