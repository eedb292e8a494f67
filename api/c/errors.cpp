#include "api/c/errors.h"

#include <new>
#include <string>

struct relight_error {
  relight_status status;
  std::string message;
};

namespace relight::c {
namespace {

static_assert(RELIGHT_ERROR_MODEL == static_cast<int>(ErrorKind::Model) &&
              RELIGHT_ERROR_USAGE == static_cast<int>(ErrorKind::Usage) &&
              RELIGHT_ERROR_FILE == static_cast<int>(ErrorKind::File) &&
              RELIGHT_ERROR_UNSUPPORTED == static_cast<int>(ErrorKind::Unsupported));

/// This error is made ahead of time, and never freed.
relight_error out_of_memory{RELIGHT_ERROR_MODEL, "out of memory"};

/// A zero byte, which a model's own message may hold, would hide the rest of the text from C.
std::string text_without_zeros(const Error& error) {
  std::string text;
  for (const char c : error.message()) text += c == '\0' ? std::string_view("\\x00") : std::string_view(&c, 1);
  return text + (error.what() + error.message().size());  // The frames and the notes follow the message.
}

relight_error describe_current_exception() {
  try {
    throw;
  } catch (const Error& error) {
    return {static_cast<relight_status>(error.kind()), text_without_zeros(error)};
  } catch (const std::bad_alloc&) {
    return out_of_memory;
  } catch (const std::length_error&) {
    return out_of_memory;
  } catch (const std::exception& error) {
    return {RELIGHT_ERROR_INTERNAL, fmt::format("internal error, please report it: {}", error.what())};
  } catch (...) {
    return {RELIGHT_ERROR_INTERNAL, "internal error, please report it: an exception of unknown type"};
  }
}

}  // namespace

relight_error* current_error() noexcept {
  try {
    return new relight_error(describe_current_exception());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

}  // namespace relight::c

relight_status relight_error_status(const relight_error* error) { return error ? error->status : RELIGHT_OK; }

const char* relight_error_message(const relight_error* error) { return error ? error->message.c_str() : ""; }

void relight_error_free(relight_error* error) {
  if (error != &relight::c::out_of_memory) delete error;
}
