#include "ir/schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ir/schema/scanner.h"

namespace relight {
namespace {

constexpr int64_t longest_fixed_list = 1024;

std::vector<std::string> parse_alias_sets(Scanner& in) {
  std::vector<std::string> sets;
  do {
    sets.emplace_back(in.accept("*") ? "*" : in.word());
  } while (in.accept("|"));
  return sets;
}

std::optional<AliasInfo> parse_alias(Scanner& in) {
  if (in.accept("!")) return AliasInfo{.is_write = true};
  if (!in.accept("(")) return std::nullopt;
  AliasInfo alias{.before = parse_alias_sets(in)};
  alias.is_write = in.accept("!");
  if (in.accept("->")) alias.after = parse_alias_sets(in);
  in.expect(")");
  return alias;
}

Argument parse_annotated_type(Scanner& in) {
  Argument argument{.type = in.base_type([&] { return parse_annotated_type(in).type; })};
  argument.alias = parse_alias(in);
  while (true) {
    if (in.accept("?")) {
      argument.type = Type::optional(argument.type);
    } else if (in.accept("[")) {
      if (!in.looks_at("]")) {
        const int64_t length = in.number().to_int();
        if (length < 0 || length > longest_fixed_list) in.fail("the list's length is out of range");
        argument.fixed_length = static_cast<int>(length);
      }
      in.expect("]");
      argument.type = Type::list(argument.type);
      argument.item_alias = std::exchange(argument.alias, parse_alias(in));
    } else {
      return argument;
    }
  }
}

/// A literal, or one of the words that PyTorch's schemas have for numbers, such as `contiguous_format` and `long`.
IValue parse_default(Scanner& in, const Type& type) {
  static constexpr auto words =
      std::to_array<std::pair<std::string_view, int>>({{"Mean", 1},
                                                       {"strided", 0},
                                                       {"contiguous_format", 0},
                                                       {"long", static_cast<int>(DType::Long)},
                                                       {"float", static_cast<int>(DType::Float)},
                                                       {"complex", static_cast<int>(DType::ComplexFloat)}});
  for (const auto& [word, value] : words) {
    if (in.peek() == word[0] && in.accept(word)) return value;
  }
  // PyTorch tells `float? x=1` from `float? x=1.`, so the number stays as written. Calls convert it.
  const bool is_number = type.is(TypeKind::Optional) && type.element()->is(TypeKind::Float);
  return in.literal(is_number ? *Type::of(TypeKind::Number) : type);
}

Argument parse_argument(Scanner& in) {
  Argument argument = parse_annotated_type(in);
  if (!in.looks_at(",") && !in.looks_at(")") && !in.at_end()) argument.name = in.word();
  if (in.accept("=")) {
    IValue value = parse_default(in, *argument.type);
    if (argument.fixed_length && value.is_number()) {
      value = IValue::list(value.type(), std::vector<IValue>(*argument.fixed_length, value));
    }
    argument.default_value = std::move(value);
  }
  return argument;
}

std::string alias_text(const std::optional<AliasInfo>& alias) {
  if (!alias) return "";
  if (alias->before.empty()) return "!";
  const std::string after = alias->after.empty() ? "" : fmt::format(" -> {}", fmt::join(alias->after, "|"));
  return fmt::format("({}{}{})", fmt::join(alias->before, "|"), alias->is_write ? "!" : "", after);
}

/// PyTorch reads no hexadecimal escapes.
std::string default_text(const IValue& value) {
  if (!value.is(IValue::Kind::String)) return to_string(value);
  std::string text = "\"";
  for (const char c : value.to_str()) {
    if (c == '"' || c == '\\') text += '\\';
    const auto byte = static_cast<unsigned char>(c);
    text += byte < ' ' || byte == 0x7F ? fmt::format("\\{:03o}", byte) : std::string(1, c);
  }
  return text + '"';
}

std::string argument_text(const Argument& argument) {
  const bool is_optional = argument.type->is(TypeKind::Optional);
  const Type& type = is_optional ? *argument.type->element() : *argument.type;
  std::string text = to_string(type);
  if (type.is(TypeKind::List)) {
    text = fmt::format("{}{}[{}]", *type.element(), alias_text(argument.item_alias),
                       argument.fixed_length ? std::to_string(*argument.fixed_length) : "");
  }
  text += alias_text(argument.alias) + (is_optional ? "?" : "");
  if (!argument.name.empty()) text += " " + argument.name;
  if (argument.default_value) text += "=" + default_text(*argument.default_value);
  return text;
}

}  // namespace

FunctionSchema FunctionSchema::parse(std::string_view text) {
  Scanner in(std::make_shared<Source>(Source{.file = "<schema>", .text = std::string(text)}));
  const std::string_view space = in.word();
  in.expect("::");
  const std::string_view name = in.word();
  const size_t dot = name.find('.');
  FunctionSchema schema{.name = Symbol::in(space, name.substr(0, dot))};
  if (dot != std::string_view::npos) schema.overload = name.substr(dot + 1);

  bool is_keyword_only = false;
  in.expect("(");
  in.items_until(")", [&] {
    if (in.accept("*")) {
      is_keyword_only = true;
    } else if (in.accept("...")) {
      schema.has_varargs = true;
    } else {
      schema.arguments.push_back(parse_argument(in));
      schema.arguments.back().is_keyword_only = is_keyword_only;
    }
  });
  in.expect("->");
  if (in.accept("...")) {
    schema.has_varresults = true;
  } else if (in.accept("(")) {
    in.items_until(")", [&] { schema.results.push_back(parse_argument(in)); });
  } else {
    schema.results.push_back(parse_argument(in));
  }
  if (!in.at_end()) in.fail("expected the end of the schema");
  return schema;
}

std::string FunctionSchema::full_name() const { return overload.empty() ? name.str() : name.str() + "." + overload; }

bool FunctionSchema::is_mutable() const { return std::ranges::any_of(arguments, &Argument::is_written); }

std::optional<size_t> FunctionSchema::find_argument(std::string_view argument) const {
  const auto found = std::ranges::find(arguments, argument, &Argument::name);
  return found == arguments.end() ? std::nullopt : std::optional<size_t>(found - arguments.begin());
}

bool Argument::operator==(const Argument& other) const {
  const bool has_same_default =
      default_value && other.default_value
          ? default_value->kind() == other.default_value->kind() && equal(*default_value, *other.default_value)
          : default_value.has_value() == other.default_value.has_value();
  return name == other.name && same_type(*type, *other.type) && has_same_default &&
         fixed_length == other.fixed_length && is_keyword_only == other.is_keyword_only && alias == other.alias &&
         item_alias == other.item_alias;
}

bool FunctionSchema::operator==(const FunctionSchema& other) const {
  return name == other.name && overload == other.overload && arguments == other.arguments && results == other.results &&
         has_varargs == other.has_varargs && has_varresults == other.has_varresults;
}

std::string_view to_string(AliasAnalysisKind kind) {
  constexpr std::array names{"FROM_SCHEMA", "PURE_FUNCTION", "CONSERVATIVE", "INTERNAL_SPECIAL_CASE"};
  return names.at(static_cast<size_t>(kind));
}

std::string to_string(const FunctionSchema& schema) {
  std::vector<std::string> arguments;
  bool is_keyword_only = false;
  for (const Argument& argument : schema.arguments) {
    if (argument.is_keyword_only && !std::exchange(is_keyword_only, true)) arguments.emplace_back("*");
    arguments.push_back(argument_text(argument));
  }
  if (schema.has_varargs) arguments.emplace_back("...");

  std::vector<std::string> results;
  std::ranges::transform(schema.results, std::back_inserter(results), argument_text);
  if (schema.has_varresults) results.emplace_back("...");
  const bool is_bare = results.size() == 1 && !results[0].starts_with('(');
  return fmt::format("{}({}) -> {}{}{}", schema.full_name(), fmt::join(arguments, ", "), is_bare ? "" : "(",
                     fmt::join(results, ", "), is_bare ? "" : ")");
}

}  // namespace relight
