#include "frontend/exported/json/stack_traces.h"

#include <charconv>
#include <span>
#include <vector>

namespace relight::exported {
namespace {

/// Only the innermost frames of a longer trace are kept.
constexpr size_t most_frames = 32;

/// Removes what precedes `separator` from `text`, with the separator, and returns it. Takes all if there is none.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + separator.size(), text.size()));
  return head;
}

struct Frame {
  Source source;
  std::string function;
};

/// Each frame is a line `File "model.py", line 41, in forward`, and then its code, if Python could find that.
std::vector<Frame> frames_of(std::string_view trace) {
  constexpr std::string_view opening = "File \"";
  std::vector<Frame> frames;
  while (!trace.empty()) {
    std::string_view line = take_until(trace, "\n");
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (line.starts_with(opening)) {
      line.remove_prefix(opening.size());
      Frame& frame = frames.emplace_back();
      frame.source.file = take_until(line, "\", line ");
      const std::string_view number = take_until(line, ", in ");
      std::from_chars(number.data(), number.data() + number.size(), frame.source.first_line);
      frame.function = line;
    } else if (!frames.empty() && frames.back().source.text.empty()) {
      frames.back().source.text = line;
    }
  }
  return frames;
}

/// Semicolons separate the entries `key,path,class`.
std::string innermost_module(std::string_view modules) {
  std::string_view entry = modules.substr(modules.rfind(';') + 1);
  take_until(entry, ",");
  const std::string_view path = take_until(entry, ",");
  return path.empty() ? "" : fmt::format("self.{}", path);
}

}  // namespace

const Location& StackTraces::locate(std::string_view trace, std::string_view modules) {
  const auto [entry, is_new] = known_.try_emplace({std::string(trace), innermost_module(modules)});
  Location& location = entry->second;
  if (!is_new) return location;
  const std::vector<Frame> frames = frames_of(trace);
  for (const Frame& frame : std::span(frames).last(std::min(frames.size(), most_frames))) {
    const std::string module = &frame == &frames.back() ? entry->first.second : "";
    location = {{std::make_shared<const Source>(frame.source), 0, static_cast<uint32_t>(frame.source.text.size())},
                std::make_shared<const Scope>(Scope{frame.function, module, location.scope, location.range})};
  }
  return location;
}

}  // namespace relight::exported
