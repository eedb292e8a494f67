#include <cstdlib>
#include <iostream>

#include "api/libtorch/include/logging.h"

namespace c10::inline on_relight {

const char* Error::what() const noexcept { return message_.c_str(); }

namespace bridge {

void fail_index(size_t index, size_t size) {
  throw IndexError(c10::str("ArrayRef: invalid index Index = ", index, "; Length = ", size));
}

void warn(const std::string& message) { std::cerr << "Warning: " + message + "\n"; }

LogLine::~LogLine() {
  if (severity_ != Severity::LevelINFO) std::cerr << '[' << file_ << ':' << line_ << "] " << text_.view() << '\n';
  if (severity_ == Severity::LevelFATAL) std::abort();
}

}  // namespace bridge
}  // namespace c10::inline on_relight
