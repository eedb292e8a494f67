#include "frontend/exported/json/json.h"

#include "ir/support/limits.h"

namespace relight::exported {
namespace {

/// The length of the string literal with which `text` starts.
size_t string_length(std::string_view text) {
  size_t length = 1;
  while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
  return std::min(length + 1, text.size());
}

std::string_view leading_non_finite(std::string_view text) {
  for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
    if (text.starts_with(word)) return word;
  }
  return {};
}

}  // namespace

Json parse_json(std::string_view text) {
  std::string standard;
  standard.reserve(text.size());
  for (int64_t depth = 0; !text.empty();) {
    const char first = text.front();
    if (first == '[' || first == '{') check_limit(&Limits::nesting, ++depth, "the depth of nesting in its JSON");
    if (first == ']' || first == '}') --depth;
    const std::string_view word = leading_non_finite(text);
    const std::string_view piece = word.empty() ? text.substr(0, first == '"' ? string_length(text) : 1) : word;
    const std::string_view quote = word.empty() ? "" : "\"";
    standard.append(quote).append(piece).append(quote);
    text.remove_prefix(piece.size());
  }
  return Json::parse(standard);
}

const Json& optional_member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

const Json::array_t& items_of(const Json& array) {
  static const Json::array_t none;
  return array.is_null() ? none : array.get_ref<const Json::array_t&>();
}

}  // namespace relight::exported
