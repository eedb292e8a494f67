#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "api/export/variable_size.h"
#include "api/session.h"

namespace relight {

struct LibraryFiles {
  std::filesystem::path library;
  std::filesystem::path header;
};

/// The files that `export_library` writes for `stem`.
LibraryFiles library_files(const std::filesystem::path& stem);

struct ExportedCall {
  Call call;
  std::vector<VariableSize> sizes;
};

struct ExportedLibrary : LibraryFiles {
  std::vector<std::string> functions;  ///< One for each call.
  int64_t weight_bytes;                ///< The size of the weights as they are packed in the library.
  int64_t state_bytes;                 ///< What creating a state allocates.
};

/// Compiles methods ahead of time into a shared library that needs only libc and libm. See docs/export.md.
///
/// For the `stem` `out/policy` it writes `out/libpolicy.so` and `out/policy.h`. Each of `calls` becomes a function for
/// tensors of those types and sizes, but for the variable ones, and for exactly those other arguments. The library
/// starts from the session's present state, and computes in the model's precision. `instruction_set` is as in
/// `Options`, but need not run here.
///
/// Throws an `ErrorKind::Unsupported` error that names the operator, branch or attribute that prevents it.
ExportedLibrary export_library(const Session& session, std::span<const ExportedCall> calls,
                               const std::filesystem::path& stem, std::string_view instruction_set = {});

}  // namespace relight
