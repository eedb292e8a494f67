#pragma once

#include "error.h"

/// The macros in the style of glog. A program that has included glog keeps that library's.
namespace c10 {
inline namespace on_relight {
namespace bridge {

enum class Severity : uint8_t { LevelINFO, LevelWARNING, LevelERROR, LevelFATAL };

/// Prints its text to the standard error when it ends, unless that is only information. A fatal one then aborts.
class LogLine {
 public:
  LogLine(Severity severity, const char* file, int line) : severity_(severity), file_(file), line_(line) {}
  LogLine(const LogLine&) = delete;
  LogLine& operator=(const LogLine&) = delete;
  ~LogLine();

  std::ostream& stream() { return text_; }

 private:
  Severity severity_;
  const char* file_;
  int line_;
  std::ostringstream text_;
};

/// Gives a chain of `<<` the type void, so that it can be a branch of `?:`.
struct Discard {
  void operator&(const std::ostream& /*out*/) const {}
};

}  // namespace bridge
}  // namespace on_relight
}  // namespace c10

// NOLINTBEGIN(bugprone-macro-parentheses): the program continues these expressions with `<<`.
#define RELIGHT_LOG(level) ::c10::bridge::LogLine(::c10::bridge::Severity::level, __FILE__, __LINE__).stream()
#define RELIGHT_LOG_IF(level, condition) !(condition) ? void() : ::c10::bridge::Discard() & RELIGHT_LOG(level)
#define RELIGHT_CHECK(condition) RELIGHT_LOG_IF(LevelFATAL, !(condition)) << "Check failed: " #condition " "
// NOLINTEND(bugprone-macro-parentheses)

#ifndef LOG
#define LOG(severity) RELIGHT_LOG(Level##severity)
#define LOG_IF(severity, condition) RELIGHT_LOG_IF(Level##severity, condition)
#define VLOG(verbosity) RELIGHT_LOG_IF(LevelINFO, false)
#define DLOG(severity) RELIGHT_LOG_IF(Level##severity, false)
#endif
#ifndef CHECK
#define CHECK(condition) RELIGHT_CHECK(condition)
#endif
#define TORCH_CHECK_EQ(a, b) RELIGHT_CHECK((a) == (b))
#define TORCH_CHECK_NE(a, b) RELIGHT_CHECK((a) != (b))
#define TORCH_CHECK_LT(a, b) RELIGHT_CHECK((a) < (b))
#define TORCH_CHECK_LE(a, b) RELIGHT_CHECK((a) <= (b))
#define TORCH_CHECK_GT(a, b) RELIGHT_CHECK((a) > (b))
#define TORCH_CHECK_GE(a, b) RELIGHT_CHECK((a) >= (b))
