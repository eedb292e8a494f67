#include "ir/support/source.h"

#include <algorithm>

namespace relight {
namespace {

constexpr size_t longest_excerpt = 200;

ErrorFrame literal_frame(const SourceRange& range) {
  const std::string_view text = range.source->text;
  const size_t begin = std::min<size_t>(range.begin, text.size());
  const std::string_view before = text.substr(0, begin);
  const size_t line_begin = before.rfind('\n') + 1;
  const size_t line_end = std::min(text.find_first_of("\r\n", begin), text.size());
  ErrorFrame frame{.file = range.source->file,
                   .line = range.source->first_line + static_cast<int>(std::ranges::count(before, '\n'))};
  if (line_end == line_begin || line_end - line_begin > longest_excerpt) return frame;

  std::string line(text.substr(line_begin, line_end - line_begin));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  const size_t width = std::max<size_t>(std::clamp<size_t>(range.end, begin, line_end) - begin, 1);
  frame.excerpt = fmt::format("{:7} | {}\n{:7} | {}{}", frame.line, line, "", std::string(begin - line_begin, ' '),
                              std::string(width, '^'));
  return frame;
}

}  // namespace

ErrorFrame SourceRange::frame() const {
  const std::optional<SourceRange> original = source->origin ? source->origin(begin) : std::nullopt;
  return literal_frame(original.value_or(*this));
}

std::string SourceRange::place() const {
  if (!source) return "";
  const ErrorFrame found = frame();
  return fmt::format("{}:{}", found.file, found.line);
}

void Location::annotate(Error& error) const {
  const SourceRange* place = &range;
  for (const Scope* current = scope.get(); place->source; current = current->caller.get()) {
    ErrorFrame frame = place->frame();
    if (current) {
      frame.function = current->function;
      frame.module = current->module;
    }
    error.add_frame(std::move(frame));
    if (!current) break;
    place = &current->call_site;
  }
}

void fail_at(const SourceRange& range, std::string message) {
  Error error(ErrorKind::File, std::move(message));
  if (range.source) error.add_frame(literal_frame(range));
  throw std::move(error);
}

}  // namespace relight
