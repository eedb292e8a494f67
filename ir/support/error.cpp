#include "ir/support/error.h"

namespace relight {

Error::Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)), text_(message_) {}

void Error::add_subject(std::string_view subject) {
  message_ = fmt::format("{}: {}", subject, message_);
  render();
}

void Error::add_frame(ErrorFrame frame) {
  frames_.push_back(std::move(frame));
  render();
}

void Error::add_note(std::string note) {
  notes_.push_back(std::move(note));
  render();
}

void Error::render() {
  text_ = message_;
  for (const ErrorFrame& frame : frames_) {
    text_ += fmt::format("\n  at {}:{}", frame.file, frame.line);
    if (!frame.function.empty()) text_ += ", in " + frame.function;
    if (!frame.module.empty() && frame.module != "self") text_ += " (" + frame.module + ")";
    if (!frame.excerpt.empty()) text_ += "\n" + frame.excerpt;
  }
  for (const std::string& note : notes_) text_ += "\n  " + note;
}

}  // namespace relight
