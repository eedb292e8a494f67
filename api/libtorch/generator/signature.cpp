#include "api/libtorch/generator/signature.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

namespace relight::libtorch {
namespace {

/// These get no function and no method. libtorch has none, or one that means something else and is written by hand.
const std::set<std::string_view> left_out{"as_tensor",    "backward", "cpu",  "cuda", "data",           "dim",
                                          "element_size", "is_leaf",  "item", "len",  "requires_grad_", "retain_grad",
                                          "tensor",       "to"};

/// These get a function, but include/tensors/tensor.h declares their methods itself.
const std::set<std::string_view> own_methods{"device",   "dtype",   "get_device",     "grad",         "is_contiguous",
                                             "is_cpu",   "is_cuda", "is_meta",        "is_quantized", "is_sparse",
                                             "itemsize", "layout",  "nbytes",         "ndimension",   "numel",
                                             "set_data", "size",    "storage_offset", "stride",       "type"};

constexpr std::array<std::string_view, 4> option_names{"dtype", "layout", "device", "pin_memory"};

/// The C++ type that holds a value of `type`, or nothing.
std::optional<std::string> value_type(const Type& type) {
  static const std::map<std::string, std::string> types{{"bool", "bool"},
                                                        {"SymBool", "bool"},
                                                        {"int", "int64_t"},
                                                        {"SymInt", "int64_t"},
                                                        {"float", "double"},
                                                        {"str", "std::string_view"},
                                                        {"Tensor", "Tensor"},
                                                        {"Scalar", "Scalar"},
                                                        {"Device", "Device"},
                                                        {"Layout", "Layout"},
                                                        {"Generator", "Generator"},
                                                        {"ScalarType", "ScalarType"},
                                                        {"MemoryFormat", "MemoryFormat"}};
  const auto found = types.find(to_string(type));
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::string> list_type(const Type& element, std::optional<int> length) {
  if (to_string(element) == "Tensor?") return "const c10::List<std::optional<Tensor>>&";
  if (element.is(TypeKind::Bool) && length) return fmt::format("std::array<bool, {}>", *length);
  const std::optional<std::string> item = value_type(element);
  return item ? std::optional(fmt::format("ArrayRef<{}>", *item)) : std::nullopt;
}

std::optional<std::string> parameter_type(const Argument& argument) {
  const bool is_optional = argument.type->is(TypeKind::Optional);
  const Type& type = is_optional ? *argument.type->element() : *argument.type;
  std::optional<std::string> name =
      type.is(TypeKind::List) ? list_type(*type.element(), argument.fixed_length) : value_type(type);
  if (!name || (is_optional && name->ends_with('&'))) return std::nullopt;
  if (is_optional && name == "ArrayRef<int64_t>") return "c10::OptionalIntArrayRef";
  if (is_optional) name = fmt::format("std::optional<{}>", *name);
  const bool is_large = type.is(TypeKind::Tensor) || type.is(TypeKind::Number) || name->ends_with("Generator>");
  return is_large ? fmt::format("const {}&", *name) : name;
}

std::optional<std::string> result_type(const Type& type) {
  if (type.is(TypeKind::Optional) && type.element()->is(TypeKind::Tensor)) return "Tensor";
  if (type.is(TypeKind::String)) return "std::string";
  if (!type.is(TypeKind::List)) return value_type(type);
  const std::optional<std::string> item = value_type(*type.element());
  return item ? std::optional(fmt::format("std::vector<{}>", *item)) : std::nullopt;
}

std::optional<std::string> result_type(const FunctionSchema& schema) {
  std::vector<std::string> parts;
  for (const Argument& result : schema.results) {
    const std::optional<std::string> part = result_type(*result.type);
    if (!part) return std::nullopt;
    parts.push_back(*part);
  }
  if (parts.empty()) return "void";
  return parts.size() == 1 ? parts[0] : fmt::format("std::tuple<{}>", fmt::join(parts, ", "));
}

std::string literal(const IValue& value) {
  if (value.is_none()) return "std::nullopt";
  if (value.is(IValue::Kind::Bool)) return value.to_bool() ? "true" : "false";
  if (value.is(IValue::Kind::String)) return relight::quoted(value.to_str());
  if (!value.is(IValue::Kind::List)) return to_string(value);
  std::vector<std::string> items;
  std::ranges::transform(value.items(), std::back_inserter(items), literal);
  return fmt::format("{{{}}}", fmt::join(items, ", "));
}

std::string default_of(const Argument& argument) {
  if (!argument.default_value) return "";
  const Type& type = argument.type->is(TypeKind::Optional) ? *argument.type->element() : *argument.type;
  const bool is_enumerator =
      argument.default_value->is(IValue::Kind::Int) && type.is(TypeKind::Int) && value_type(type) != "int64_t";
  const std::string text = literal(*argument.default_value);
  return is_enumerator ? fmt::format("static_cast<{}>({})", to_string(type), text) : text;
}

bool starts_options(std::span<const Argument> arguments) {
  return arguments.size() >= option_names.size() &&
         std::ranges::equal(arguments.first(option_names.size()), option_names, {}, &Argument::name);
}

bool is_output(const Argument& argument) { return argument.is_keyword_only && argument.is_written(); }

/// Whether it is one of ATen's, and none of those by which TorchScript handles lists, numbers and conversions.
bool is_for_tensors(const Operator& op) {
  const FunctionSchema& schema = op.schema;
  const auto has = [](const std::vector<Argument>& values, TypeKind kind) {
    return std::ranges::any_of(values, [&](const Argument& value) { return value.type->may_contain(kind); });
  };
  if (schema.name.space() != "aten" || schema.has_varargs || schema.has_varresults) return false;
  if (std::isupper(schema.name.name().front()) != 0) return false;
  if (op.kind != OperatorKind::Builtin) return true;
  return !schema.arguments.empty() && !schema.arguments[0].type->is(TypeKind::List) &&
         has(schema.arguments, TypeKind::Tensor);
}

/// C++ has defaults only at the end.
void drop_early_defaults(std::vector<Parameter>& parameters) {
  bool is_followed_by_defaults = true;
  for (Parameter& parameter : std::views::reverse(parameters)) {
    is_followed_by_defaults = is_followed_by_defaults && !parameter.default_value.empty();
    if (!is_followed_by_defaults) parameter.default_value.clear();
  }
}

/// The argument named `receiver`, if there is one, is the object of a method.
std::optional<Signature> signature_for(const Operator& op, std::string_view receiver) {
  const std::optional<std::string> result = result_type(op.schema);
  if (!result || !is_for_tensors(op) || left_out.contains(op.schema.name.name())) return std::nullopt;
  const bool has_outputs = std::ranges::any_of(op.schema.arguments, is_output);
  const bool returns_argument = *result == "Tensor" && op.schema.results[0].is_written();
  Signature signature{&op, fmt::format("{}{}", op.schema.name.name(), has_outputs ? "_out" : ""), *result};

  std::vector<Parameter> inputs;
  for (std::span<const Argument> rest = op.schema.arguments; !rest.empty();) {
    if (starts_options(rest)) {
      signature.options = has_outputs ? "TensorOptions(out.scalar_type())" : "options";
      if (!has_outputs) inputs.push_back({"const TensorOptions&", "options", "{}"});
      rest = rest.subspan(option_names.size());
      continue;
    }
    const Argument& argument = rest.front();
    rest = rest.subspan(1);
    const std::optional<std::string> type = parameter_type(argument);
    if (!type) return std::nullopt;
    signature.operands.push_back(argument.name == receiver ? "*this" : argument.name);
    if (returns_argument && argument.is_written() && signature.returned.empty())
      signature.returned = signature.operands.back();
    if (argument.name == receiver) continue;
    (is_output(argument) ? signature.parameters : inputs).push_back({*type, argument.name, default_of(argument)});
  }
  std::ranges::move(inputs, std::back_inserter(signature.parameters));
  drop_early_defaults(signature.parameters);
  return signature;
}

size_t required_count(const Signature& signature) {
  return std::ranges::count(signature.parameters, "", &Parameter::default_value);
}

/// The number of leading parameters whose types are the same.
size_t common_count(const Signature& a, const Signature& b) {
  const auto ends = std::ranges::mismatch(a.parameters, b.parameters, {}, &Parameter::type, &Parameter::type);
  return ends.in1 - a.parameters.begin();
}

/// A call that could mean either of two overloads goes to the longer one, as in libtorch. That is, unless it has all
/// arguments of the shorter one.
void separate(Signature& shorter, Signature& longer) {
  const size_t common = common_count(shorter, longer);
  if (common < std::max(required_count(shorter), required_count(longer))) return;
  Signature& loser = common < shorter.parameters.size() ? shorter : longer;
  for (Parameter& parameter : std::span(loser.parameters).first(common + 1)) parameter.default_value.clear();
}

}  // namespace

std::optional<Signature> function_for(const Operator& op) { return signature_for(op, ""); }

std::optional<Signature> method_for(const Operator& op) {
  const std::optional<size_t> self = op.schema.find_argument("self");
  if (!self || !op.schema.arguments[*self].type->is(TypeKind::Tensor)) return std::nullopt;
  if (own_methods.contains(op.schema.name.name()) || std::ranges::any_of(op.schema.arguments, is_output))
    return std::nullopt;
  return signature_for(op, "self");
}

void disambiguate(std::vector<Signature>& overloads) {
  std::vector<Signature> distinct;
  for (Signature& overload : overloads) {
    const auto is_repeated = [&](const Signature& other) {
      return std::ranges::equal(overload.parameters, other.parameters, {}, &Parameter::type, &Parameter::type);
    };
    if (std::ranges::none_of(distinct, is_repeated)) distinct.push_back(std::move(overload));
  }
  overloads = std::move(distinct);
  for (auto later = overloads.begin(); later != overloads.end(); ++later) {
    for (Signature& earlier : std::span(overloads.begin(), later))
      earlier.parameters.size() <= later->parameters.size() ? separate(earlier, *later) : separate(*later, earlier);
  }
}

}  // namespace relight::libtorch
