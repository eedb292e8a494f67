#pragma once

#include <exception>
#include <map>
#include <set>
#include <sstream>

#include "base.h"

namespace c10 {
inline namespace on_relight {
namespace bridge {

template <class Container>
std::ostream& print_items(std::ostream& out, const Container& items);

}  // namespace bridge
}  // namespace on_relight
}  // namespace c10

// With libtorch's headers, programs can print the standard containers. Only here does a lookup find such operators.
// NOLINTBEGIN(bugprone-std-namespace-modification)
namespace std {
inline namespace on_relight {

template <class First, class Second>
ostream& operator<<(ostream& out, const pair<First, Second>& both) {
  return out << '(' << both.first << ", " << both.second << ')';
}
template <class... Parts>
ostream& operator<<(ostream& out, const vector<Parts...>& items) {
  return c10::bridge::print_items(out, items);
}
template <class... Parts>
ostream& operator<<(ostream& out, const map<Parts...>& items) {
  return c10::bridge::print_items(out, items);
}
template <class... Parts>
ostream& operator<<(ostream& out, const set<Parts...>& items) {
  return c10::bridge::print_items(out, items);
}

}  // namespace on_relight
}  // namespace std
// NOLINTEND(bugprone-std-namespace-modification)

namespace c10 {
inline namespace on_relight {

/// What every function throws, but for a model that fails while it runs: see `torch::jit::JITException`.
class Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}
  Error(std::string message, std::nullptr_t /*backtrace*/) : message_(std::move(message)) {}

  const char* what() const noexcept override;
  const char* what_without_backtrace() const noexcept { return what(); }
  const std::string& msg() const { return message_; }

 private:
  std::string message_;
};

struct IndexError : Error {
  using Error::Error;
};
struct ValueError : Error {
  using Error::Error;
};
struct TypeError : Error {
  using Error::Error;
};
/// Programs catch it for a GPU, so nothing throws it here.
struct OutOfMemoryError : Error {
  using Error::Error;
};
/// Relight lacks the operator, the element type or the device.
struct NotImplementedError : Error {
  using Error::Error;
};

/// What a stream would print for `parts`, one after the other.
template <class... Parts>
std::string str(const Parts&... parts) {
  std::ostringstream text;
  (static_cast<void>(text << parts), ...);
  return text.str();
}

template <class Container>
std::string Join(const std::string& separator, const Container& items) {
  std::ostringstream text;
  size_t count = 0;
  for (const auto& item : items) text << (count++ == 0 ? "" : separator) << item;
  return text.str();
}

namespace bridge {

template <class Container>
std::ostream& print_items(std::ostream& out, const Container& items) {
  constexpr size_t most_shown = 100;
  size_t count = 0;
  for (const auto& item : items) {
    if (count == most_shown) return out << " ...";
    out << (count++ == 0 ? "" : " ") << item;
  }
  return out;
}

/// The message of a check that has failed: its `parts`, or else its condition.
template <class... Parts>
std::string check_message(const char* condition, const Parts&... parts) {
  return sizeof...(parts) > 0 ? c10::str(parts...) : c10::str("Expected ", condition, " to be true, but got false.");
}

}  // namespace bridge
}  // namespace on_relight
}  // namespace c10

#define C10_THROW_ERROR(Kind, message) throw ::c10::Kind(message)
#define TORCH_CHECK_WITH(Kind, condition, ...)                                                              \
  do {                                                                                                      \
    if (!C10_LIKELY(condition)) throw ::c10::Kind(::c10::bridge::check_message(#condition, ##__VA_ARGS__)); \
  } while (false)
#define TORCH_CHECK(...) TORCH_CHECK_WITH(Error, __VA_ARGS__)
#define TORCH_CHECK_INDEX(...) TORCH_CHECK_WITH(IndexError, __VA_ARGS__)
#define TORCH_CHECK_VALUE(...) TORCH_CHECK_WITH(ValueError, __VA_ARGS__)
#define TORCH_CHECK_TYPE(...) TORCH_CHECK_WITH(TypeError, __VA_ARGS__)
#define TORCH_CHECK_NOT_IMPLEMENTED(...) TORCH_CHECK_WITH(NotImplementedError, __VA_ARGS__)
#define TORCH_INTERNAL_ASSERT(...) TORCH_CHECK(__VA_ARGS__)
#define TORCH_INTERNAL_ASSERT_DEBUG_ONLY(...) TORCH_CHECK(__VA_ARGS__)
#define AT_ASSERT(...) TORCH_CHECK(__VA_ARGS__)
#define AT_ASSERTM(...) TORCH_CHECK(__VA_ARGS__)
#define AT_ERROR(...) throw ::c10::Error(::c10::str(__VA_ARGS__))
#define CAFFE_ENFORCE(...) TORCH_CHECK(__VA_ARGS__)
