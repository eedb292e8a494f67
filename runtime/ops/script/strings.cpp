#include <fmt/format.h>

#include <algorithm>

#include "ir/budget.h"
#include "runtime/dispatch/library.h"
#include "runtime/ops/script/sequences.h"

// As in TorchScript, a string is a sequence of bytes, and only those of ASCII are letters, digits or spaces.
namespace relight {
namespace {

using Text = const std::string&;
using Strings = std::vector<std::string>;

constexpr size_t nowhere = std::string::npos;
/// Far more than any model needs, and little enough to fail before memory runs out.
constexpr int64_t widest_padding = int64_t{1} << 30;

IValue list_of(const Strings& strings) {
  return IValue::list(Type::of(TypeKind::String), {strings.begin(), strings.end()});
}

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_letter(char c) { return is_lower(c) || is_upper(c); }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter_or_digit(char c) { return is_letter(c) || is_digit(c); }
bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool is_printable(char c) { return c >= ' ' && c <= '~'; }

/// `text` with each letter in upper case if `wants_upper` says so of its position, and in lower case otherwise.
std::string recased(Text text, bool (*wants_upper)(Text, size_t)) {
  std::string result = text;
  for (size_t i = 0; i < text.size(); ++i) {
    if (is_letter(text[i]) && is_upper(text[i]) != wants_upper(text, i)) result[i] ^= 'a' ^ 'A';
  }
  return result;
}

bool starts_word(Text text, size_t i) { return i == 0 || !is_letter(text[i - 1]); }

void define_case(Library& library) {
  const auto define = [&](std::string_view name, std::string_view test, bool (*wants_upper)(Text, size_t)) {
    library.builtin(fmt::format("aten::{}(str self) -> str", name),
                    [=](Text text) { return recased(text, wants_upper); });
    if (test.empty()) return;
    library.builtin(fmt::format("aten::{}(str self) -> bool", test), [=](Text text) {
      return std::ranges::any_of(text, is_letter) && recased(text, wants_upper) == text;
    });
  };
  define("upper", "isupper", [](Text, size_t) { return true; });
  define("lower", "islower", [](Text, size_t) { return false; });
  define("title", "istitle", starts_word);
  define("capitalize", "", [](Text, size_t i) { return i == 0; });
  define("swapcase", "", [](Text text, size_t i) { return is_lower(text[i]); });
}

void define_classes(Library& library) {
  const auto define = [&](std::string_view name, bool (*test)(char)) {
    return library.builtin(fmt::format("aten::{}(str self) -> bool", name),
                           [test](Text text) { return !text.empty() && std::ranges::all_of(text, test); });
  };
  define("isalpha", is_letter);
  define("isalnum", is_letter_or_digit);
  define("isspace", is_space);
  define("isdigit", is_digit).also("aten::isdecimal").also("aten::isnumeric");
  library.builtin("aten::isprintable(str self) -> bool",
                  [](Text text) { return std::ranges::all_of(text, is_printable); });
  library.builtin("aten::isidentifier(str self) -> bool", [](Text text) {
    return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_letter_or_digit);
  });
}

/// The part of a string that a search looks at.
struct Window {
  /// An `end` of -1, the default, includes the last character, as it would not in Python.
  Window(Text whole, int64_t start, int64_t end) : offset(clamp_position(start, std::ssize(whole))) {
    const int64_t size = std::ssize(whole);
    text = std::string_view(whole).substr(
        offset, std::max<int64_t>(clamp_position(end < 0 ? end + size + 1 : end, size) - offset, 0));
  }

  /// A position in `text` as one in the whole string, or -1.
  int64_t placed(size_t position) const { return position == nowhere ? -1 : offset + static_cast<int64_t>(position); }

  int64_t offset;
  std::string_view text;
};

int64_t found(int64_t position) {
  check(position >= 0, "ValueError: substring not found");
  return position;
}

int64_t count(const Window& window, Text part) {
  const size_t stride = std::max<size_t>(part.size(), 1);
  int64_t total = 0;
  for (size_t at = window.text.find(part); at != nowhere; at = window.text.find(part, at + stride)) ++total;
  return total;
}

template <class Search>
void define_search(Library& library, std::string_view name, std::string_view result, Search search) {
  library.builtin(
      fmt::format("aten::{}(str self, str substr, int start=0, int end=-1) -> {}", name, result),
      [search](Text text, Text part, int64_t start, int64_t end) { return search(Window(text, start, end), part); });
}

void define_searches(Library& library) {
  define_search(library, "find", "int", [](Window in, Text part) { return in.placed(in.text.find(part)); });
  define_search(library, "rfind", "int", [](Window in, Text part) { return in.placed(in.text.rfind(part)); });
  define_search(library, "index.str", "int", [](Window in, Text part) { return found(in.placed(in.text.find(part))); });
  define_search(library, "rindex", "int", [](Window in, Text part) { return found(in.placed(in.text.rfind(part))); });
  define_search(library, "startswith", "bool", [](Window in, Text part) { return in.text.starts_with(part); });
  define_search(library, "endswith", "bool", [](Window in, Text part) { return in.text.ends_with(part); });
  define_search(library, "count", "int", count);
}

/// Cuts at the first `most` separators, or at all if that is negative.
Strings split(Text text, Text separator, int64_t most) {
  check(!separator.empty(), "ValueError: empty separator");
  Strings pieces;
  size_t start = 0;
  for (size_t at = text.find(separator); at != nowhere && std::ssize(pieces) != most;
       at = text.find(separator, start)) {
    pieces.push_back(text.substr(start, at - start));
    start = at + separator.size();
  }
  pieces.push_back(text.substr(start));
  return pieces;
}

Strings split_from_end(Text text, Text separator, int64_t most) {
  Strings pieces = split({text.rbegin(), text.rend()}, {separator.rbegin(), separator.rend()}, most);
  for (std::string& piece : pieces) std::ranges::reverse(piece);
  std::ranges::reverse(pieces);
  return pieces;
}

Strings split_words(Text text) {
  constexpr std::string_view spaces = " \t\n\v\f\r\x1c\x1d\x1e";
  Strings words;
  for (size_t start = text.find_first_not_of(spaces); start != nowhere;) {
    const size_t end = text.find_first_of(spaces, start);
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(spaces, end);
  }
  return words;
}

/// Unlike Python's, it sees two ends in "\r\n", and keeps an end as an item of its own.
Strings split_lines(Text text, bool keeps_ends) {
  Strings lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\n\v\f\r\x1c\x1d\x1e", start), text.size());
    lines.push_back(text.substr(start, end - start));
    if (keeps_ends && end < text.size()) lines.push_back(text.substr(end, 1));
    start = end + 1;
  }
  return lines;
}

std::string join(Text separator, const Strings& pieces) {
  BudgetScope::require_memory(std::ssize(separator) * std::ssize(pieces));
  return fmt::format("{}", fmt::join(pieces, separator));
}

IValue cut(Text text, size_t at, size_t length) {
  return IValue::tuple({text.substr(0, at), text.substr(at, length), text.substr(at + length)});
}

void define_splitting(Library& library) {
  library.builtin(
      "aten::split.str(str self, str? separator=None, int max=-1) -> str[]",
      [](Text text, const std::optional<std::string>& separator, int64_t most) {
        return list_of(separator ? split(text, *separator, most) : split_words(text));  // PyTorch ignores `max` then.
      });
  library.builtin(
      "aten::rsplit(str self, str separator=\" \", int max=-1) -> str[]",
      [](Text text, Text separator, int64_t most) { return list_of(split_from_end(text, separator, most)); });
  library.builtin("aten::splitlines(str self, bool keepends=False) -> str[]",
                  [](Text text, bool keeps_ends) { return list_of(split_lines(text, keeps_ends)); });
  library.builtin("aten::partition(str self, str separator) -> (str, str, str)", [](Text text, Text separator) {
    const size_t at = text.find(separator);
    return at == nowhere ? cut(text, text.size(), 0) : cut(text, at, separator.size());
  });
  library.builtin("aten::rpartition(str self, str separator) -> (str, str, str)", [](Text text, Text separator) {
    const size_t at = text.rfind(separator);
    return at == nowhere ? cut(text, 0, 0) : cut(text, at, separator.size());
  });
  library.builtin("aten::join(str self, str[] values) -> str", join);
  library.builtin("aten::replace(str self, str old, str new, int max=-1) -> str",
                  [](Text text, Text from, Text to, int64_t most) { return join(to, split(text, from, most)); });
}

/// What `text` lacks to be `width` long.
std::string padding(Text text, int64_t width, Text fill) {
  check(fill.size() == 1, "the filler must be one character");
  check(width <= widest_padding, "the width {} is too large", width);
  BudgetScope::require_memory(std::max<int64_t>(width, 0));
  return std::string(std::max(width, std::ssize(text)) - text.size(), fill[0]);  // NOLINT(*-return-braced-init-list)
}

std::string center(Text text, int64_t width, Text fill) {
  std::string result = padding(text, width, fill);
  return result.insert(result.size() / 2 + (result.size() & width & 1), text);  // Python's rule for an odd amount.
}

/// Unlike Python's, it counts columns from the start of the string, not of the line.
std::string expand_tabs(Text text, int64_t tab_size) {
  std::string result;
  for (const char c : text) {
    if (c != '\t') {
      result += c;
    } else if (tab_size > 0) {
      result += padding("", tab_size - std::ssize(result) % tab_size, " ");
    }
  }
  return result;
}

std::string strip_start(Text text, Text unwanted) {
  return text.substr(std::min(text.find_first_not_of(unwanted), text.size()));
}

std::string strip_end(Text text, Text unwanted) { return text.substr(0, text.find_last_not_of(unwanted) + 1); }

void define_spacing(Library& library) {
  const auto pad = [](const char* name) {
    return fmt::format("aten::{}(str self, int width, str fillchar=\" \") -> str", name);
  };
  library.builtin(pad("ljust"), [](Text text, int64_t width, Text fill) { return text + padding(text, width, fill); });
  library.builtin(pad("rjust"), [](Text text, int64_t width, Text fill) { return padding(text, width, fill) + text; });
  library.builtin(pad("center"), center);
  library.builtin("aten::zfill(str self, int width) -> str",
                  [](Text text, int64_t width) { return padding(text, width, "0") + text; });
  library.builtin("aten::expandtabs(str self, int tabsize=8) -> str", expand_tabs);

  const auto strip = [](const char* name) {
    return fmt::format(R"(aten::{}(str self, str chars=" \n\x09\x0c\x0b") -> str)", name);
  };
  library.builtin(strip("lstrip"), strip_start);
  library.builtin(strip("rstrip"), strip_end);
  library.builtin(strip("strip"),
                  [](Text text, Text unwanted) { return strip_start(strip_end(text, unwanted), unwanted); });
}

void define_characters(Library& library) {
  library.builtin("aten::len.str(str s) -> int", [](Text text) { return std::ssize(text); });
  library.builtin("aten::add.str(str a, str b) -> str", [](Text a, Text b) { return a + b; });
  library.builtin({"aten::__getitem__.str(str s, int index) -> str", "prim::StringIndex(str string, int index) -> str"},
                  [](Text text, int64_t index) {
                    check(index >= -std::ssize(text) && index < std::ssize(text), "string index out of range");
                    return text.substr(clamp_position(index, std::ssize(text)), 1);
                  });
  library.builtin("aten::slice.str(str string, int? start=None, int? end=None, int step=1) -> str",
                  [](Text text, std::optional<int64_t> start, std::optional<int64_t> end, int64_t step) {
                    return Slice(std::ssize(text), start, end, step).of(text);
                  });
  library.builtin("aten::list(str t) -> str[]", [](Text text) {
    Strings characters;
    for (const char c : text) characters.emplace_back(1, c);
    return list_of(characters);
  });
  library.builtin("aten::ord(str string) -> int", [](Text text) {
    check(text.size() == 1, "ord takes one character, not {}", text.size());
    return int64_t{static_cast<uint8_t>(text[0])};
  });
  library.builtin("aten::chr(int i) -> str", [](int64_t code) {
    check(code >= 0 && code < 0x110000, "{} is no code point", code);
    return std::string(1, static_cast<char>(code));
  });
}

const Family family("strings", [](Library& library) {
  define_characters(library);
  define_case(library);
  define_classes(library);
  define_searches(library);
  define_splitting(library);
  define_spacing(library);
});

}  // namespace
}  // namespace relight
