#include "runtime/dispatch/variants.h"

#include <set>

#include "runtime/fallback/overlap.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

bool returns_one_fresh_tensor(const FunctionSchema& schema) {
  return schema.results.size() == 1 && schema.results[0].type->is(TypeKind::Tensor) &&
         !schema.results[0].is_aliased() && !schema.is_mutable();
}

void write_result(const Tensor& target, const Tensor& result) {
  check(category(result.dtype()) <= category(target.dtype()), "a result of {} cannot be written to a tensor of {}",
        result.dtype(), target.dtype());
  check(result.sizes() == target.sizes(), "the output has the sizes {}, but the result has {}", target.sizes(),
        result.sizes());
  copy_(target, result);
}

/// A composite that returns the argument numbered `written`, after writing it.
Operator writing_variant(const Operator& pure, FunctionSchema schema, size_t written, const Kernel& body) {
  schema.arguments[written].alias = schema.results[0].alias = AliasInfo{.before = {"a"}, .is_write = true};
  return {.schema = std::move(schema),
          .kind = OperatorKind::Composite,
          .traits = {.is_random = pure.traits.is_random},
          .cpu_kernel = body,
          .shape_rule = body,
          .body = body};
}

Operator in_place_variant(const Operator& pure) {
  FunctionSchema schema = pure.schema;
  const std::string_view name = schema.name.name();  // __and__ becomes __iand__.
  schema.name = Symbol::in(schema.name.space(),
                           name.starts_with("__") ? fmt::format("__i{}", name.substr(2)) : fmt::format("{}_", name));
  Operator op = writing_variant(pure, std::move(schema), 0, [&pure](Args args) {
    for_each_tensor(args.subspan(1), [&](const Tensor& read) { check_no_partial_overlap(args[0].to_tensor(), read); });
    const IValue result = pure.call(args);
    if (!identical(result, args[0])) write_result(args[0].to_tensor(), result.to_tensor());
    return args[0];
  });
  op.pure_variant = &pure;
  return op;
}

Operator out_variant(const Operator& pure) {
  FunctionSchema schema = pure.schema;
  schema.overload += schema.overload.empty() ? "out" : "_out";
  schema.arguments.push_back({.name = "out", .type = Type::of(TypeKind::Tensor), .is_keyword_only = true});
  return writing_variant(pure, std::move(schema), pure.schema.arguments.size(), [&pure](Args args) {
    const Args inputs = args.first(args.size() - 1);
    const Tensor result = pure.call(inputs).to_tensor();
    const Tensor& out = args.back().to_tensor();
    for_each_tensor(inputs, [&](const Tensor& read) {
      if (pure.traits.needs_separate_output) check_no_overlap(out, read);
      if (pure.formula) check_no_partial_overlap(out, read);
    });
    if (pure.traits.needs_separate_output) check_no_repeats(out);
    if (out.sizes() != result.sizes())
      rebind(out, empty(pure.formula ? result.geometry() : Geometry::contiguous(result.sizes()), out.dtype()));
    write_result(out, result);
    return args.back();
  });
}

}  // namespace

void derive_variants(Batch& batch, const std::function<bool(const FunctionSchema&)>& is_defined) {
  std::set<std::string> names;
  for (const Operator& op : batch.operators) {
    if (!names.insert(op.schema.full_name()).second)
      fail(ErrorKind::Usage, "{} is defined twice", op.schema.full_name());
  }
  const auto add_if_new = [&](Operator op) {
    if (names.insert(op.schema.full_name()).second && !is_defined(op.schema)) batch.operators.push_back(std::move(op));
  };
  const size_t defined = batch.operators.size();
  for (const Operator* pure : batch.wanted_in_place) {
    if (pure->schema.arguments.empty() || pure->schema.name.space() == "relight") continue;
    const Argument& first = pure->schema.arguments.front();
    const bool has_self = first.type->is(TypeKind::Tensor) && (first.name == "self" || first.name == "input");
    if (has_self && returns_one_fresh_tensor(pure->schema)) add_if_new(in_place_variant(*pure));
  }
  for (size_t i = 0; i < defined; ++i) {
    const Operator& pure = batch.operators[i];
    const bool has_out = pure.kind != OperatorKind::Builtin && pure.schema.name.space() == "aten";
    if (has_out && returns_one_fresh_tensor(pure.schema)) add_if_new(out_variant(pure));
  }
}

}  // namespace relight
