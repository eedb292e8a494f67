#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>  // From fmt 11 on, it has `fmt::join`.

#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace relight {

/// Whose fault an `Error` is. The values are the command's exit statuses.
enum class ErrorKind {
  Model = 1,        ///< The model failed on these arguments.
  Usage = 2,        ///< The caller asked for something that makes no sense.
  File = 3,         ///< A file is unreadable or refused.
  Unsupported = 4,  ///< The model is fine, but Relight lacks an operator or a device.
};

/// One call in the chain that led to an error.
struct ErrorFrame {
  std::string file;
  int line = 0;
  std::string function;  ///< The function's name, such as `Classifier.forward`.
  std::string module;    ///< The module's path, such as `self.head`.
  std::string excerpt;   ///< The source line with the call underlined, or empty.
};

/// A fault in an archive, an argument or a model. It gathers context as it propagates.
class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message);

  ErrorKind kind() const { return kind_; }
  const std::string& message() const { return message_; }
  /// The innermost frame comes first.
  const std::vector<ErrorFrame>& frames() const { return frames_; }
  /// The message, the frames and the notes, as a user should see them.
  const char* what() const noexcept override { return text_.c_str(); }

  /// Names the operator or file that failed: "`subject`: message".
  void add_subject(std::string_view subject);
  void add_frame(ErrorFrame frame);
  void add_note(std::string note);

 private:
  void render();

  ErrorKind kind_;
  std::string message_;
  std::vector<ErrorFrame> frames_;
  std::vector<std::string> notes_;
  std::string text_;
};

/// A broken invariant, which is a bug in Relight.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

namespace detail {
// These two are defined here so that no function of the library takes fmt's types, which change with its version.
[[noreturn, gnu::noinline]] inline void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}
[[noreturn, gnu::noinline]] inline void throw_internal_error(fmt::string_view format, fmt::format_args args) {
  throw InternalError(fmt::vformat(format, args));
}

/// The text of a checked format. fmt 9 can only convert it, which fmt 12 deprecates.
template <class Format>
constexpr fmt::string_view format_text(const Format& format) {
  if constexpr (requires { format.get(); }) {
    return format.get();
  } else {
    return format;
  }
}
}  // namespace detail

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format, const Args&... args) {
  detail::throw_error(kind, detail::format_text(format), fmt::make_format_args(args...));
}

/// Throws an `ErrorKind::Model` error.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  detail::throw_error(ErrorKind::Model, detail::format_text(format), fmt::make_format_args(args...));
}

/// Throws an `ErrorKind::Model` error unless `condition` holds. The arguments are evaluated either way.
template <class... Args>
void check(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]] {
    fail(format, args...);
  }
}

template <class... Args>
[[noreturn]] void internal_error(fmt::format_string<const Args&...> format, const Args&... args) {
  detail::throw_internal_error(detail::format_text(format), fmt::make_format_args(args...));
}

}  // namespace relight

/// Lets fmt print `Type` through `relight::to_string`. Use at global scope.
#define RELIGHT_FORMATTABLE(Type)                                                               \
  template <>                                                                                   \
  struct fmt::formatter<Type> {                                                                 \
    static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); } \
    static auto format(const Type& value, fmt::format_context& context) {                       \
      fmt::appender out = context.out();                                                        \
      for (const char c : relight::to_string(value)) *out++ = c;                                \
      return out;                                                                               \
    }                                                                                           \
  }
