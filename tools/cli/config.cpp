#include <dlfcn.h>

#include <filesystem>

#include "tools/cli/commands.h"

namespace relight::cli {
namespace {

/// Prints the path of a folder that lies beside librelight.so, in a build, in an installation and in the Python
/// package.
void print_folder(std::string_view name) {
  Dl_info library{};
  if (dladdr(reinterpret_cast<const void*>(&pipeline_for), &library) == 0) internal_error("librelight.so has no path");
  const std::filesystem::path folder = std::filesystem::canonical(library.dli_fname).replace_filename(name);
  if (!std::filesystem::is_directory(folder)) fail(ErrorKind::File, "this installation lacks {}", folder.string());
  fmt::print("{}\n", folder.string());
}

}  // namespace

void print_libtorch_prefix() { print_folder(RELIGHT_LIBTORCH_FOLDER); }

void print_triton_backends() { print_folder(RELIGHT_TRITON_FOLDER); }

}  // namespace relight::cli
