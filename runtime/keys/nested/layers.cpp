#include <algorithm>
#include <cmath>

#include "runtime/dispatch/modes.h"
#include "runtime/keys/nested/rules.h"
#include "runtime/ops/nested/ragged_attention.h"

// Reductions, products, norms and attention on nested tensors.
namespace relight::nested {
namespace {

/// In the jagged layout, a result is dense once the ragged dimension of `self` is among the `summed` ones.
IValue dense_unless_ragged(const IValue& result, const Tensor& self, const Dims& summed) {
  const auto ragged = Ragged::of(self);
  if (!ragged || !ragged->is_jagged || std::ranges::count(wrap_dims(summed, self.dim()), ragged->dim) == 0)
    return result;
  return stack(components_of(result.to_tensor()), 0);
}

IValue reduced(const Operator& op, DispatchKeySet keys, Args args) {
  const IValue result = along_dims(op, keys, args);
  return dense_unless_ragged(result, args[0].to_tensor(),
                             args[1].is(IValue::Kind::Int) ? Dims{args[1].to_int()} : args[1].to_dims());
}

template <size_t Position, int64_t Count>
IValue on_rows(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  return on_last_dims(op, args, Position, Count);
}

IValue normalized(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  return on_last_dims(op, args, 0, std::ssize(args[1].items()));
}

/// The means and the inverse deviations are dense vectors.
IValue normalized_with_statistics(const Operator& op, DispatchKeySet keys, Args args) {
  const auto results = unbox<Tensors>(normalized(op, keys, args));
  return IValue::tuple({results[0], elements_of(results[1]), elements_of(results[2])});
}

IValue multiplied(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Tensor& left = args[0].to_tensor();
  const Tensor& right = args[1].to_tensor();
  const bool is_by_weight = !is_nested(right) && right.dim() <= 2;
  check(is_by_weight || (left.dim() >= 3 && right.dim() >= 3 &&
                         (left.dim() == right.dim() || !is_nested(left.dim() < right.dim() ? left : right))),
        "the components of {} and {} are not matrices that pair up", left, right);
  return dense_unless_ragged(is_by_weight ? on_last_dims(op, args, 0, 1) : per_component(op, args, true), left, {-1});
}

Tensor multiplied_in_batches(const Tensor& left, const Tensor& right) {
  check(left.dim() == 3 && right.dim() == 3, "it takes two batches of matrices, not {} and {}", left, right);
  return call<"aten::matmul">(left, right);
}

Tensor multiplied_into(const Tensor& left, const Tensor& right, const Tensor& out) {
  return call<"aten::copy_">(out, call<"aten::matmul">(left, right));
}

/// The three operands, if each is `[count, heads, ragged, features]` for the same count and heads.
std::optional<std::array<Ragged, 3>> as_sequences(Args operands) {
  const auto query = Ragged::of(operands[0].to_tensor());
  const auto key = Ragged::of(operands[1].to_tensor());
  const auto value = Ragged::of(operands[2].to_tensor());
  const auto suits = [&](const std::optional<Ragged>& operand) {
    return operand && operand->values.dim() == 4 && operand->dim == 2 && operand->is_padded == query->is_padded &&
           operand->count() == query->count() && operand->values.size(1) == query->values.size(1) &&
           operand->values.dtype() == query->values.dtype();
  };
  if (!suits(query) || !suits(key) || !suits(value) || !key->is_aligned_with(*value)) return std::nullopt;
  return std::array{*query, *key, *value};
}

IValue attended(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const auto is_nested_operand = [](const IValue& operand) { return is_nested(operand.to_tensor()); };
  check(std::ranges::all_of(args.first(3), is_nested_operand) && args[3].is_none(),
        "with a nested tensor, the query, key and value must all be nested, and there can be no mask");
  const bool is_plain = unbox<double>(args[4]) == 0 && !args[5].to_bool();
  auto sequences = is_plain ? as_sequences(args) : std::nullopt;
  if (!sequences) return per_component(op, args);
  auto& [query, key, value] = *sequences;
  const DType dtype = query.values.dtype();
  for (Ragged& operand : *sequences) operand.values = widen(operand.values);
  const auto scale = unbox<std::optional<double>>(args[6]);
  const double factor = scale ? *scale : 1 / std::sqrt(static_cast<double>(query.values.size(-1)));
  return query.with(cast(attend(query, key, value.values, factor), dtype));
}

/// For composites that take nested tensors as they are. Autocast is for the model's calls, not for those that they
/// make.
IValue by_definition(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const ScopedValue<bool> as_given(Modes::current().is_cpu_autocast_enabled, false);
  return op.body(args);
}

const Family family("nested_layers", [](Library& library) {
  serve(library,
        {"aten::softmax.int", "aten::log_softmax.int", "aten::_softmax", "aten::_log_softmax", "aten::_safe_softmax",
         "aten::cumsum", "aten::glu"},
        along_dims);
  serve(library,
        {"aten::sum.dim_IntList", "aten::mean.dim", "aten::prod.dim_int", "aten::amax", "aten::amin", "aten::all.dim",
         "aten::any.dim"},
        reduced);
  serve(library, {"aten::linear"}, on_rows<0, 1>);
  serve(library, {"aten::embedding"}, on_rows<1, 0>);
  serve(library, {"aten::layer_norm", "aten::rms_norm"}, normalized);
  serve(library, {"aten::native_layer_norm"}, normalized_with_statistics);
  serve(library, {"aten::matmul"}, multiplied);
  serve(library, {"aten::matmul.out"}, {multiplied_into, NoInferSchemaTag()});
  serve(library, {"aten::bmm"}, multiplied_in_batches);
  serve(library, {"aten::scaled_dot_product_attention"}, attended);
  serve(library, {"aten::_native_multi_head_attention", "aten::_transformer_encoder_layer_fwd"}, by_definition);
});

}  // namespace
}  // namespace relight::nested
