#include "frontend/files/valid_text.h"

#include <fmt/format.h>

#include <array>
#include <bit>

namespace relight {
namespace {

/// The length of the character that `text` starts with, or zero if it is not one that XML allows.
size_t character_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return first >= ' ' && first != 0x7F ? 1 : 0;
  const size_t length = std::countl_one(first);
  constexpr std::array<char32_t, 5> lowest_by_length{0, 0, 0x80, 0x800, 0x10000};
  if (length < 2 || length >= lowest_by_length.size() || length > text.size()) return 0;
  char32_t code = first & (0x7F >> length);
  for (const unsigned char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < lowest_by_length[length] || code > 0x10FFFF || is_surrogate || code == 0xFFFE || code == 0xFFFF
             ? 0
             : length;
}

}  // namespace

std::string with_valid_characters(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

}  // namespace relight
