#include "runtime/dispatch/plugin.h"

#include <dlfcn.h>

#include <cstdio>
#include <map>
#include <mutex>

#include "runtime/dispatch/library.h"
#include "runtime/dispatch/registry.h"

namespace relight {
namespace {

struct Block {
  const char* space;
  std::optional<DispatchKey> key;
  void (*define)(Library&);

  Registration install() const {
    Library library(space, key);
    define(library);
    return library.install();
  }
};

/// The blocks of the plug-in that this thread is loading. An exception must not leave `dlopen`, so they wait until it
/// returns.
thread_local std::vector<Block>* waiting_blocks = nullptr;

/// Returns the library's handle, and adds its blocks if this is when it is first loaded.
void* open_library(const std::filesystem::path& path, std::vector<Block>& blocks) {
  std::vector<Block>* const outer = std::exchange(waiting_blocks, &blocks);
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  waiting_blocks = outer;
  if (!handle) fail("{}", static_cast<const char*>(dlerror()));
  return handle;
}

void install_plugin(const std::filesystem::path& path) {
  static std::recursive_mutex mutex;  // A plug-in may load another.
  static std::map<void*, std::vector<Block>> uninstalled;
  const std::scoped_lock lock(mutex);

  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (!handle) {
    std::vector<Block> blocks;
    const size_t known = Registry::instance().operators().size();
    handle = open_library(path, blocks);
    // libtorch's `RegisterOperators` and `class_` need no block: a static one registers while the library is opened.
    if (blocks.empty() && Registry::instance().operators().size() > known) return;
    uninstalled[handle] = std::move(blocks);
  }
  if (!uninstalled.contains(handle)) return;
  check(!uninstalled[handle].empty(),
        "it has no RELIGHT_LIBRARY block, and registers nothing else; build a library for libtorch again, against the "
        "folder that `relight config --libtorch-prefix` names");

  std::vector<Registration> installed;
  for (const Block& block : uninstalled[handle]) installed.push_back(block.install());
  for (Registration& registration : installed) registration.release();
  uninstalled.erase(handle);
}

}  // namespace

StaticLibrary::StaticLibrary(const char* space, std::optional<DispatchKey> key, void (*define)(Library&)) noexcept {
  const Block block{space, key, define};
  try {
    waiting_blocks ? waiting_blocks->push_back(block) : block.install().release();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: cannot register the library %s: %s\n", space, error.what());
    std::abort();
  }
}

void load_library(const std::filesystem::path& path) {
  if (path.empty()) fail(ErrorKind::Usage, "a plug-in needs a path");
  try {
    install_plugin(std::filesystem::absolute(path));  // `dlopen` would search for a bare name.
  } catch (const Error& error) {
    fail(ErrorKind::File, "cannot load the plug-in {}: {}", path.string(), error.what());
  }
}

}  // namespace relight
