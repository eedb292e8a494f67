#include "frontend/script/debug_records.h"

#include <algorithm>
#include <charconv>

#include "frontend/pickle/unpickler.h"
#include "ir/support/limits.h"

namespace relight {
namespace {

const IValue& item(const IValue& tuple, int64_t index) {
  check(index >= 0 && index < std::ssize(tuple.items()), "a debug record is too short");
  return tuple.items()[index];
}

/// `(text, file, first line)`. With a string table, the text is a list of lines and the file one of them, by index.
Source read_source(const IValue& record, const IValue* strings) {
  constexpr int64_t highest_line = 1 << 30;
  Source source{.first_line = static_cast<int>(std::clamp<int64_t>(item(record, 2).to_int(), 0, highest_line))};
  if (strings) {
    for (const IValue& line : item(record, 0).items()) {
      source.text += item(*strings, line.to_int()).to_str();
      check_limit(&Limits::source_bytes, std::ssize(source.text), "the author's source");
    }
    source.file = item(*strings, item(record, 1).to_int()).to_str();
  } else {
    source.text = item(record, 0).to_str();
    if (!item(record, 1).is_none()) source.file = item(record, 1).to_str();
  }
  return source;
}

/// A trace records no source, only a call stack whose first line is `file(line): function`.
std::optional<Source> innermost_call(std::string_view stack) {
  const std::string_view first = stack.substr(0, stack.find('\n'));
  const size_t close = first.rfind("): ");
  const size_t open = first.rfind('(', close);
  if (close == std::string_view::npos || open == std::string_view::npos) return std::nullopt;
  Source call{.file = std::string(first.substr(0, open))};
  const char* const end = first.begin() + close;
  return std::from_chars(first.begin() + open + 1, end, call.first_line).ptr == end ? std::optional(call)
                                                                                    : std::nullopt;
}

}  // namespace

std::optional<SourceRange> find_origin(std::string_view debug_pickle, uint32_t offset) {
  try {
    const IValue records = unpickle(debug_pickle, {});
    const bool has_table = item(records, 0).is(IValue::Kind::String);
    const IValue* range = nullptr;  // (source, begin, end)
    for (const IValue& record : (has_table ? item(records, 2) : records).items()) {
      if (item(record, 0).to_int() <= offset) range = &item(record, 1);
    }
    if (!range) return std::nullopt;

    Source source = read_source(item(*range, 0), has_table ? &item(records, 1) : nullptr);
    if (std::optional<Source> call = innermost_call(source.text)) return SourceRange{std::make_shared<Source>(*call)};
    if (source.text.empty() || source.file.empty()) return std::nullopt;
    return SourceRange{std::make_shared<Source>(std::move(source)), static_cast<uint32_t>(item(*range, 1).to_int()),
                       static_cast<uint32_t>(item(*range, 2).to_int())};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace relight
