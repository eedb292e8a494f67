#include "frontend/exported/json/body_reader.h"

#include <limits>

#include "frontend/exported/json/stack_traces.h"
#include "ir/budget.h"
#include "ir/support/limits.h"

namespace relight::exported {
namespace {

using Kind = Operand::Kind;

double read_float(const Json& number) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (number == "Infinity") return infinity;
  if (number == "-Infinity") return -infinity;
  return number == "NaN" ? std::numeric_limits<double>::quiet_NaN() : number.get<double>();
}

int64_t read_int(const Json& number) {
  if (!number.is_number_integer())
    fail(ErrorKind::File, "its JSON has a {} in place of an integer", number.type_name());
  return number.get<int64_t>();
}

/// The value of an enumerator in TorchScript. `values` lists them in the order of the archive, which counts from 1.
int64_t read_enumerator(const Json& code, std::string_view what, std::initializer_list<int64_t> values) {
  const int64_t number = read_int(code);
  if (number < 1 || number > std::ssize(values)) fail(ErrorKind::File, "there is no {} {}", what, number);
  return values.begin()[number - 1];
}

std::optional<IValue> read_literal(std::string_view tag, const Json& value) {
  if (tag == "as_none") return IValue();
  if (tag == "as_int") return read_int(value);
  if (tag == "as_float") return read_float(value);
  if (tag == "as_bool") return value.get<bool>();
  if (tag == "as_string") return value.get<std::string>();
  if (tag == "as_complex") return Complex(read_float(value.at("real")), read_float(value.at("imag")));
  if (tag == "as_scalar_type") return read_dtype(value);
  if (tag == "as_memory_format") return read_enumerator(value, "memory format", {0, 2, 3, 1});
  if (tag == "as_layout") return read_enumerator(value, "layout", {1, 2, 4, 5, 6, 3, 0});
  if (tag == "as_device") return Device::parse(value.at("type") == "meta" ? "meta" : "cpu");
  return std::nullopt;
}

/// The tag of a list's items, or nothing if `tag` is that of no list.
std::string_view item_tag(std::string_view tag) {
  if (tag == "as_nested_tensors") return "as_tensors";
  if (tag == "as_int_lists") return "as_ints";
  if (tag == "as_float_lists") return "as_floats";
  return tag.ends_with('s') ? tag.substr(0, tag.size() - 1) : "";
}

Operand variable(const Json& name, TypeKind type) {
  return {.kind = Kind::Variable, .name = name.get<std::string>(), .type = type};
}

Operand read_tagged(std::string_view tag, const Json& value) {
  static const std::map<std::string_view, TypeKind> unions{{"as_sym_int", TypeKind::Int},
                                                           {"as_sym_float", TypeKind::Float},
                                                           {"as_sym_bool", TypeKind::Bool},
                                                           {"as_optional_tensor", TypeKind::Tensor}};
  const Nested nested;
  if (std::optional<IValue> literal = read_literal(tag, value)) return {.literal = std::move(*literal)};
  if (tag == "as_tensor") return variable(value.at("name"), TypeKind::Tensor);
  if (tag == "as_operator") return {.kind = Kind::Operator, .name = value.get<std::string>()};
  if (const auto found = unions.find(tag); found != unions.end()) {
    const auto [inner_tag, inner] = read_union(value);
    return inner_tag == "as_name" ? variable(inner, found->second) : read_tagged(inner_tag, inner);
  }
  if (tag == "as_custom_obj") {
    fail(ErrorKind::Unsupported, "it uses an object of the custom class {}, whose code is not in the archive",
         value.at("class_fqn").get<std::string>());
  }
  Operand list{.kind = Kind::List};
  if (tag == "as_string_to_argument") {  // Only hints are passed like this.
    for (const Json& item : value) list.items.push_back(read_operand(item));
    return list;
  }
  if (item_tag(tag).empty()) fail(ErrorKind::Unsupported, "it has an argument of the unknown kind '{}'", tag);
  for (const Json& item : items_of(value)) list.items.push_back(read_tagged(item_tag(tag), item));
  return list;
}

TracedTensor read_traced_tensor(const Json& meta) {
  TracedTensor tensor{read_dtype(meta.at("dtype"))};
  for (const Json& size : items_of(meta.at("sizes"))) tensor.sizes.push_back(read_traced_int(size));
  return tensor;
}

std::string_view text_or_empty(const Json& text) {
  return text.is_string() ? text.get_ref<const std::string&>() : std::string_view();
}

class BodyReader {
 public:
  Body read(const Json& graph) {
    const Nested nested;
    Body body{.inputs = operands(graph.at("inputs")), .outputs = operands(graph.at("outputs"))};
    for (const Json& each : items_of(graph.at("nodes"))) body.nodes.push_back(node(each));
    for (const auto& [name, meta] : graph.at("tensor_values").items()) body.tensors[name] = read_traced_tensor(meta);
    for (const auto& [name, size] : graph.at("sym_int_values").items()) body.integers[name] = read_traced_int(size);
    return body;
  }

 private:
  static std::vector<Operand> operands(const Json& arguments) {
    std::vector<Operand> list;
    for (const Json& argument : items_of(arguments)) list.push_back(read_operand(argument));
    return list;
  }

  Operand input(const Json& argument) {
    const auto [tag, value] = read_union(argument);
    if (tag != "as_graph") return read_tagged(tag, value);
    return {.kind = Kind::Body, .body = std::make_shared<const Body>(read(value.at("graph")))};
  }

  Node node(const Json& json) {
    checkpoint();
    const Json& metadata = optional_member(json, "metadata");
    Node result{.target = json.at("target").get<std::string>(),
                .outputs = operands(json.at("outputs")),
                .location = traces_.locate(text_or_empty(optional_member(metadata, "stack_trace")),
                                           text_or_empty(optional_member(metadata, "nn_module_stack")))};
    for (const Json& named : items_of(json.at("inputs")))
      result.inputs.push_back({named.at("name").get<std::string>(), input(named.at("arg"))});
    return result;
  }

  StackTraces traces_;
};

template <class Facts>
const Facts& described(const std::map<std::string, Facts>& facts, const std::string& name) {
  const auto found = facts.find(name);
  if (found == facts.end()) fail(ErrorKind::File, "its graph does not describe the value '{}'", name);
  return found->second;
}

}  // namespace

const TracedTensor& Body::tensor(const std::string& name) const { return described(tensors, name); }
const TracedInt& Body::integer(const std::string& name) const { return described(integers, name); }

Body read_body(const Json& graph) { return BodyReader().read(graph); }

Operand read_operand(const Json& argument) {
  const auto [tag, value] = read_union(argument);
  return read_tagged(tag, value);
}

TracedInt read_traced_int(const Json& size) {
  constexpr int64_t least_general_size = 2;
  const auto [tag, value] = read_union(size);
  if (tag == "as_int") return {read_int(value)};
  const Json& hint = optional_member(optional_member(value, "hint"), "as_int");
  return {hint.is_number_integer() ? read_int(hint) : least_general_size, value.at("expr_str").get<std::string>()};
}

DType read_dtype(const Json& code) {
  using enum DType;
  static const std::map<int64_t, DType> types{{1, Byte},
                                              {2, Char},
                                              {3, Short},
                                              {4, Int},
                                              {5, Long},
                                              {6, Half},
                                              {7, Float},
                                              {8, Double},
                                              {9, ComplexHalf},
                                              {10, ComplexFloat},
                                              {11, ComplexDouble},
                                              {12, Bool},
                                              {13, BFloat16},
                                              {28, UInt16},
                                              {29, Float8E4M3Fn},
                                              {30, Float8E5M2},
                                              {31, Float8E4M3Fnuz},
                                              {32, Float8E5M2Fnuz},
                                              {33, Float8E8M0Fnu},
                                              {34, UInt32},
                                              {35, UInt64}};
  const auto type = types.find(read_int(code));
  if (type == types.end()) fail(ErrorKind::Unsupported, "it uses the unknown element type {}", read_int(code));
  return type->second;
}

std::pair<std::string_view, const Json&> read_union(const Json& object) {
  if (!object.is_object() || object.size() != 1) fail(ErrorKind::File, "its JSON has a union without a single member");
  return {object.begin().key(), object.begin().value()};
}

}  // namespace relight::exported
