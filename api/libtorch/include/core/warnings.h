#pragma once

#include "error.h"

/// The warnings of a program's own code. Those of a model go to the standard error.
namespace c10 {
inline namespace on_relight {

class Warning {
 public:
  explicit Warning(std::string message) : message_(std::move(message)) {}

  const std::string& msg() const { return message_; }

 private:
  std::string message_;
};

struct WarningHandler {
  virtual ~WarningHandler() = default;
  /// Prints it to the standard error.
  virtual void process(const Warning& warning);
};

namespace WarningUtils {

/// Each thread has a handler of its own. Null stands for the default one.
void set_warning_handler(WarningHandler* handler) noexcept;
WarningHandler* get_warning_handler() noexcept;

class WarningHandlerGuard {
 public:
  WarningHandlerGuard(WarningHandler* handler) { set_warning_handler(handler); }
  WarningHandlerGuard(const WarningHandlerGuard&) = delete;
  WarningHandlerGuard& operator=(const WarningHandlerGuard&) = delete;
  ~WarningHandlerGuard() { set_warning_handler(outer_); }

 private:
  WarningHandler* outer_ = get_warning_handler();
};

}  // namespace WarningUtils
}  // namespace on_relight
}  // namespace c10

#define TORCH_WARN(...) ::c10::WarningUtils::get_warning_handler()->process(::c10::Warning(::c10::str(__VA_ARGS__)))
#define TORCH_WARN_ONCE(...)                                                         \
  do {                                                                               \
    [[maybe_unused]] static const bool has_warned = (TORCH_WARN(__VA_ARGS__), true); \
  } while (false)
