#pragma once

#include <span>
#include <string_view>

#include "api/c/relight.h"
#include "ir/support/error.h"

/// What the functions of the C API share.
namespace relight::c {

/// The exception that is being handled, as an error for the caller. Never null, even if memory has run out.
relight_error* current_error() noexcept;

/// Runs the body of a C function, and returns what it throws.
template <class Body>
relight_error* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

/// Throws an `ErrorKind::Usage` error if the caller's `pointer` is null.
template <class T>
T* required(T* pointer, std::string_view name) {
  if (!pointer) fail(ErrorKind::Usage, "'{}' is NULL", name);
  return pointer;
}

/// The caller's array, which may be null only if it is empty.
template <class T>
std::span<const T> array_of(const T* first, size_t count, std::string_view name) {
  return {count == 0 ? first : required(first, name), count};
}

/// The body of a C function that stores what `make` returns in `*out`. Without a place for that, nothing is run.
template <class T, class Make>
relight_error* produce(T* out, std::string_view name, const Make& make) noexcept {
  return guarded([&] {
    required(out, name);
    *out = make();
  });
}

}  // namespace relight::c
