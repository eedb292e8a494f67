#include <dlfcn.h>

#include <filesystem>

#include "tools/cli/commands.h"

namespace relight::cli {

void print_libtorch_prefix() {
  // It lies beside librelight.so, in a build, in an installation and in the Python package.
  Dl_info library{};
  if (dladdr(reinterpret_cast<const void*>(&pipeline_for), &library) == 0) internal_error("librelight.so has no path");
  const std::filesystem::path prefix =
      std::filesystem::canonical(library.dli_fname).replace_filename(RELIGHT_LIBTORCH_FOLDER);
  if (!std::filesystem::is_directory(prefix)) fail(ErrorKind::File, "this installation lacks {}", prefix.string());
  fmt::print("{}\n", prefix.string());
}

}  // namespace relight::cli
