#include "frontend/script/writing/spelling.h"

#include <algorithm>
#include <cctype>

#include "frontend/script/importer.h"
#include "frontend/script/writing/mkldnn_state.h"
#include "ir/graph/reach.h"
#include "ir/values/custom_class.h"
#include "ir/values/packed_layer.h"
#include "ir/values/sparse.h"

namespace relight {
namespace {

using Kind = IValue::Kind;

/// A literal is built anew each time that it is evaluated.
constexpr size_t most_literal_items = 64;

}  // namespace

std::string Spelling::define(const TypePtr& type) {
  if (!is_packed(*type) && !is_custom(*type) && defined_.emplace(type->kind(), type->name()).second)
    definitions_.push_back(type);
  return saved_name(type->name()).str();
}

std::string Spelling::type(const TypePtr& type) {
  const auto generic = [&](std::string_view name) {
    const std::string parts = comma_separated(type->parts(), [&](const TypePtr& part) { return this->type(part); });
    return fmt::format("{}[{}]", name, parts.empty() ? "()" : parts);
  };
  switch (type->kind()) {
    case TypeKind::Int: return std::string(type == record_function_type() ? record_function_class : "int");
    case TypeKind::Bool: return "bool";
    case TypeKind::List: return generic("List");
    case TypeKind::Dict: return generic("Dict");
    case TypeKind::Optional: return generic("Optional");
    case TypeKind::Union: return generic("Union");
    case TypeKind::Future: return generic("Future");
    case TypeKind::Tuple: return type->name().empty() ? generic("Tuple") : define(type);
    case TypeKind::Class:
    case TypeKind::Interface:
    case TypeKind::Enum:
    case TypeKind::Function: return define(type);
    default: return annotation(*type);
  }
}

std::string Spelling::value(const IValue& value) {
  switch (value.kind()) {
    case Kind::None:
    case Kind::Bool:
    case Kind::Int: return to_string(value);
    case Kind::Float: return std::isnan(value.to_double()) ? "nan" : to_string(value);
    case Kind::String: return string_literal(value.to_str());
    case Kind::Device: return fmt::format("torch.device(\"{}\")", value.to_device());
    case Kind::Enum: return type(value.type()) + "." + value.to_enum().type->members()[value.to_enum().index].name;
    case Kind::Tuple:
    case Kind::List:
    case Kind::Dict: return container(value);
    case Kind::Tensor: return tensor(value.to_tensor());
    default: return shared(value);
  }
}

std::string Spelling::tensor(const Tensor& tensor) {
  if (is_mkldnn(tensor)) return fmt::format("torch.to_mkldnn({})", shared(tensor.parts()->tensors[0]));
  if (!is_sparse(tensor)) return shared(tensor);
  const Parts& parts = *tensor.parts();
  return fmt::format(
      "torch.sparse_{}_tensor({}, {}, dtype={}, layout={}{})", parts.kind == Parts::Kind::Coo ? "coo" : "compressed",
      comma_separated(parts.tensors, [&](const Tensor& part) { return shared(part); }), container(tensor.sizes()),
      static_cast<int>(tensor.dtype()), layout_code(parts.kind), parts.is_coalesced ? ", is_coalesced=True" : "");
}

std::string Spelling::container(const IValue& value) {
  const size_t size = value.is(Kind::Dict) ? value.to_dict().entries().size() : value.items().size();
  if (size > most_literal_items && !value.is(Kind::Tuple)) return shared(value);
  if (value.is(Kind::Dict)) {
    const std::string entries = comma_separated(value.to_dict().entries(), [&](const Dict::Entry& entry) {
      const std::string key = this->value(entry.first);
      return key + ": " + this->value(entry.second);
    });
    return fmt::format("annotate({}, {{{}}})", type(value.type()), entries);
  }
  const std::string items = comma_separated(value.items(), [&](const IValue& item) { return this->value(item); });
  if (value.is(Kind::List)) {
    const bool is_evident = size > 0 && value.to_list().element_type->is(TypeKind::Int);
    return is_evident ? "[" + items + "]" : fmt::format("annotate({}, [{}])", type(value.type()), items);
  }
  if (value.to_tuple().named_type) return fmt::format("{}({})", type(value.type()), items);
  return fmt::format("({}{})", items, size == 1 ? "," : "");
}

std::string Spelling::shared(const IValue& value) {
  const size_t next = constants_.size();
  const size_t number = value.identity() ? constant_numbers_.try_emplace(value.identity(), next).first->second : next;
  if (number == next) {
    constants_.push_back(value);
    for_each_value(value, [&](const IValue& part) { type(part.type()); });
  }
  return fmt::format("CONSTANTS.c{}", number);
}

QualifiedName saved_name(const std::string& name) {
  return QualifiedName(name.starts_with("__torch__.") ? name : "__torch__." + name);
}

std::string saved_method_name(const std::string& name) { return is_pickling_method(name) ? "_plain" + name : name; }

bool is_identifier(std::string_view name) {
  static const std::set<std::string_view> keywords{
      "Ellipsis", "False", "None", "NoneType", "True",   "and",    "as",   "assert", "break", "class",
      "continue", "def",   "del",  "elif",     "else",   "for",    "from", "global", "if",    "import",
      "in",       "is",    "not",  "or",       "lambda", "return", "pass", "raise",  "while", "with"};
  const auto is_word = [](unsigned char c) { return c == '_' || (c < 0x80 && std::isalnum(c) != 0); };
  return !name.empty() && (name[0] < '0' || name[0] > '9') && std::ranges::all_of(name, is_word) &&
         !keywords.contains(name);
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c >= ' ' && c <= '~' ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

}  // namespace relight
