#include "frontend/exported/number_calls.h"

#include <algorithm>
#include <map>
#include <set>

namespace relight::exported {
namespace {

/// Up to this exponent, a power is a product, which leaves a variable size variable.
constexpr int64_t highest_multiplied_power = 8;

std::string_view without_module(std::string_view function) {
  for (const std::string_view module : {"_operator.", "operator.", "math.", "builtins.", "torch.sym_", "torch._sym_"}) {
    if (function.starts_with(module)) return function.substr(module.size());
  }
  return function;
}

/// The operator that means the same as a function, or nothing.
std::string operator_for(std::string_view function) {
  static const std::set<std::string_view> namesakes{"add",  "sub",  "mul",  "floordiv", "pow",   "neg",   "eq",
                                                    "ne",   "lt",   "le",   "gt",       "ge",    "floor", "ceil",
                                                    "sqrt", "sinh", "cosh", "tanh",     "asin",  "acos",  "atan",
                                                    "sin",  "cos",  "tan",  "isnan",    "isinf", "exp",   "log"};
  static const std::map<std::string_view, std::string_view> others{
      {"truediv", "aten::div"},       {"mod", "aten::remainder"},
      {"and_", "aten::__and__"},      {"or_", "aten::__or__"},
      {"xor", "aten::__xor__"},       {"lshift", "aten::__lshift__"},
      {"rshift", "aten::__rshift__"}, {"not", "aten::__not__"},
      {"not_", "aten::__not__"},      {"abs", "prim::abs"}};
  if (namesakes.contains(function)) return fmt::format("aten::{}", function);
  const auto found = others.find(function);
  return std::string(found == others.end() ? "" : found->second);
}

Value* emit_unary(const Emitter& emitter, std::string_view function, Value* number) {
  if (function == "pos") return number;
  if (function == "float") return emitter.convert(number, TypeKind::Float);
  if (function == "int" || function == "trunc" || function == "cast_symbool_to_symint_guardless")
    return emitter.convert(number, TypeKind::Int);
  if (function == "round")
    return emitter.convert(emit_number_operator(emitter, "aten::round", {number}), TypeKind::Int);
  if (function != "log2") return nullptr;
  // TorchScript has it only for tensors, and a quotient of logarithms is not exact at powers of two.
  Value* tensor = emitter.call("aten::scalar_tensor", {number}, {{"dtype", emitter.constant(DType::Double)}});
  return emitter.convert(emitter.call("aten::log2", {tensor}), TypeKind::Float);
}

Value* emit_fold(const Emitter& emitter, std::string_view name, const Values& numbers) {
  Value* result = numbers.front();
  for (size_t i = 1; i < numbers.size(); ++i) result = emit_number_operator(emitter, name, {result, numbers[i]});
  return result;
}

std::optional<int64_t> small_exponent(const Value* exponent) {
  const IValue* value = constant_of(exponent);
  const bool is_small =
      value && value->is(IValue::Kind::Int) && value->to_int() >= 1 && value->to_int() <= highest_multiplied_power;
  return is_small ? std::optional(value->to_int()) : std::nullopt;
}

}  // namespace

Value* emit_number_function(const Emitter& emitter, std::string_view function, const Values& arguments) {
  const std::string_view name = without_module(function);
  if (arguments.empty()) return nullptr;
  if (const std::string op = operator_for(name); !op.empty()) return emit_number_operator(emitter, op, arguments);
  if (name == "min" || name == "max") return emit_fold(emitter, fmt::format("prim::{}", name), arguments);
  if (name == "ite" && arguments.size() == 3) {
    return emitter.choose(
        arguments[0], [&](const Emitter&) { return Values{arguments[1]}; },
        [&](const Emitter&) { return Values{arguments[2]}; })[0];
  }
  return arguments.size() == 1 ? emit_unary(emitter, name, arguments[0]) : nullptr;
}

Value* emit_number_operator(const Emitter& emitter, std::string_view name, Values arguments) {
  const auto is_bool = [](const Value* value) { return value->type()->is(TypeKind::Bool); };
  if (name == "aten::__not__") return emitter.call(name, {emitter.convert(arguments.front(), TypeKind::Bool)});
  const bool is_logical = name == "aten::__and__" || name == "aten::__or__" || name == "aten::__xor__";
  if (is_logical && std::ranges::all_of(arguments, is_bool)) return emitter.call(name, arguments);
  for (Value*& argument : arguments) {
    if (is_bool(argument)) argument = emitter.convert(argument, TypeKind::Int);
  }
  if (name == "aten::pow" && arguments.size() == 2 && arguments[0]->type()->is(TypeKind::Int)) {
    if (const std::optional<int64_t> exponent = small_exponent(arguments[1]))
      return emit_fold(emitter, "aten::mul", Values(*exponent, arguments[0]));
  }
  return emitter.call(name, arguments);
}

}  // namespace relight::exported
