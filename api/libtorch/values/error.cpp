#include <cstdlib>
#include <iostream>

#include "api/libtorch/include/core/logging.h"
#include "api/libtorch/include/core/warnings.h"

namespace c10::inline on_relight {
namespace {

thread_local WarningHandler* warning_handler = nullptr;

}  // namespace

const char* Error::what() const noexcept { return message_.c_str(); }

void WarningHandler::process(const Warning& warning) { std::cerr << "Warning: " + warning.msg() + "\n"; }

void WarningUtils::set_warning_handler(WarningHandler* handler) noexcept { warning_handler = handler; }

WarningHandler* WarningUtils::get_warning_handler() noexcept {
  static WarningHandler printer;
  return warning_handler ? warning_handler : &printer;
}

namespace bridge {

void fail_index(size_t index, size_t size) {
  throw IndexError(c10::str("ArrayRef: invalid index Index = ", index, "; Length = ", size));
}

LogLine::~LogLine() {
  if (severity_ != Severity::LevelINFO) std::cerr << '[' << file_ << ':' << line_ << "] " << text_.view() << '\n';
  if (severity_ == Severity::LevelFATAL) std::abort();
}

}  // namespace bridge
}  // namespace c10::inline on_relight
