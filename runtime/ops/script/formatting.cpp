#include "runtime/ops/script/formatting.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>

#include "ir/graph/module.h"
#include "ir/support/limits.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/script/tensor_text.h"

namespace relight {
namespace {

using Kind = IValue::Kind;

std::string joined(Args items, std::string_view separator) {
  std::string text;
  for (const IValue& item : items) {
    if (&item != items.data()) text += separator;
    text += text_of(item);
  }
  return text;
}

/// `2.` and `0.10000000000000001`, where Python would write `2.0` and `0.1`.
std::string float_text(double value) {
  const bool is_whole = std::abs(value) < 0x1p63 && value == std::trunc(value);
  return is_whole ? fmt::format("{}.", truncate(value)) : fmt::format("{:.17g}", value);
}

/// `str.format`, which in TorchScript knows only `{}`.
IValue format_braces(Args args) {
  std::string_view rest = args[0].to_str();
  std::string text;
  for (size_t next = 1, at = rest.find("{}"); at != std::string_view::npos; at = rest.find("{}")) {
    check(next < args.size(), "the format has more fields than values: {}", args[0].to_str());
    text.append(rest.substr(0, at)).append(text_of(args[next++]));
    rest.remove_prefix(at + 2);
  }
  return text.append(rest);
}

std::string convert(char specifier, const IValue& value) {
  const auto number = [&] {
    if (!value.is_number()) fail("%{} takes a number, not {}", specifier, annotation(*value.type()));
    return value.to_scalar();
  };
  switch (specifier) {
    case 'd':
    case 'i': return std::to_string(number().to_int());
    case 'e': return fmt::format("{:e}", number().to_double());
    case 'E': return fmt::format("{:E}", number().to_double());
    case 'f':
    case 'F': return fmt::format("{:f}", static_cast<float>(number().to_double()));
    case 'c':
      if (value.is(Kind::Int)) return {static_cast<char>(value.to_int())};
      check(value.is(Kind::String) && value.to_str().size() == 1, "%c requires an int or char for formatting");
      return value.to_str();
    case 's': return text_of(value);
    default: fail("%{} is no field that TorchScript knows", specifier);
  }
}

/// `text % values`, without flags, widths or precisions.
IValue format_percent(Args args) {
  const std::string& pattern = args[0].to_str();
  Args values = args.size() == 2 && args[1].is(Kind::Tuple) ? Args(args[1].items()) : args.subspan(1);
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const bool follows_percent = pattern[i] == '%';
    if (follows_percent) ++i;
    if (!follows_percent || pattern[i] == '%') {
      text += pattern[i];
      continue;
    }
    check(i < pattern.size(), "Incomplete format specifier");
    check(!values.empty(), "the format has more fields than values");
    text += convert(pattern[i], values[0]);
    values = values.subspan(1);
  }
  check(values.empty(), "the format has fewer fields than values");
  return text;
}

IValue print(Args args) {
  fmt::print("{}\n", joined(args, " "));
  std::fflush(stdout);
  return {};
}

const Family family("formatting", [](Library& library) {
  library.builtin("aten::str(t elem) -> str", text_of);
  library.builtin("aten::format(str self, ...) -> str", format_braces);
  library.builtin("aten::percentFormat(str self, ...) -> str", format_percent);
  library.builtin({"prim::Print(...) -> ()", "aten::_print(str s) -> ()"}, print).with_effects().ends_region();
  library.builtin("aten::bin(int i) -> str", [](int64_t i) { return fmt::format("{:#b}", i); });
  library.builtin("aten::hex(int i) -> str", [](int64_t i) { return fmt::format("{:#x}", i); });
  library.builtin("aten::oct(int i) -> str", [](int64_t i) {
    return fmt::format("{}0o{:o}", i < 0 ? "-" : "", i < 0 ? -static_cast<uint64_t>(i) : static_cast<uint64_t>(i));
  });
});

}  // namespace

std::string text_of(const IValue& value) {
  const Nested nested;
  switch (value.kind()) {
    case Kind::Float: return float_text(value.to_double());
    case Kind::Complex: {
      const Complex number = value.to_scalar().to_complex();
      return fmt::format("{}{}{}j", float_text(number.real()), number.imag() >= 0 ? '+' : '-',
                         float_text(std::abs(number.imag())));
    }
    case Kind::String: return value.to_str();
    case Kind::Device: return to_string(value.to_device());
    case Kind::Tensor: return tensor_text(value.to_tensor());
    case Kind::List: return "[" + joined(value.items(), ", ") + "]";
    case Kind::Tuple: return "(" + joined(value.items(), ", ") + (value.items().size() == 1 ? ",)" : ")");
    case Kind::Dict: {
      std::vector<IValue> entries;
      for (const auto& [key, item] : value.to_dict().entries())
        entries.emplace_back(text_of(key) + ": " + text_of(item));
      return "{" + joined(entries, ", ") + "}";
    }
    case Kind::Enum: {
      const auto& [type, index] = value.to_enum();
      return fmt::format("Enum<{}.{}>", QualifiedName(type->name()).name(), type->members()[index].name);
    }
    default: return to_string(value);
  }
}

}  // namespace relight
