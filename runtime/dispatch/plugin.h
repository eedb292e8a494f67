#pragma once

#include <filesystem>
#include <optional>

#include "ir/dispatch_key.h"

namespace relight {

class Library;

/// Installs a `Library` for good when its program or plug-in is loaded. The macros below define one.
///
/// In a plug-in it only reports to `load_library`, which throws any error. Elsewhere an error ends the program.
class StaticLibrary {
 public:
  StaticLibrary(const char* space, std::optional<DispatchKey> key, void (*define)(Library&)) noexcept;
};

/// Loads a plug-in, which stays until the process ends, and registers all that it defines, or else none of it.
/// Loading it again does nothing.
///
/// Throws an `ErrorKind::File` error if it cannot be loaded, is no plug-in, or registers something wrongly.
void load_library(const std::filesystem::path& path);

}  // namespace relight

/// Starts a block that defines operators in the namespace `space`:
///
///     RELIGHT_LIBRARY(lab, library) { library.def("shift(Tensor x, int by=1) -> Tensor"); }
#define RELIGHT_LIBRARY(space, library) RELIGHT_STATIC_LIBRARY(#space, std::nullopt, library, __LINE__)

/// Starts a block whose kernels and fallbacks are for `key`. For fallbacks alone, `space` is `_` by convention.
///
///     RELIGHT_LIBRARY_IMPL(lab, CPU, library) { library.impl("shift", shift); }
#define RELIGHT_LIBRARY_IMPL(space, key, library) \
  RELIGHT_STATIC_LIBRARY(#space, ::relight::DispatchKey::key, library, __LINE__)

// Two steps, so that the line number is expanded before it is pasted.
#define RELIGHT_STATIC_LIBRARY(space, key, library, number) RELIGHT_NUMBERED_LIBRARY(space, key, library, number)
#define RELIGHT_NUMBERED_LIBRARY(space, key, library, number)                                          \
  static void relight_define_##number(::relight::Library&);                                            \
  static const ::relight::StaticLibrary relight_library_##number(space, key, relight_define_##number); \
  static void relight_define_##number(::relight::Library& library)  // NOLINT(bugprone-macro-parentheses)
