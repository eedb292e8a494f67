#include "backends/cuda/driver/nvidia_library.h"

#include <dlfcn.h>
#include <pthread.h>

#include "ir/support/error.h"

namespace relight::cuda {
namespace {

/// Only the one thread of a new child writes it.
bool has_forked = false;

/// Why the driver cannot run an opened library, or an empty string if it can.
std::string version_problem(void* handle, const LibraryFiles& files) {
  void* const function = files.version_function ? dlsym(handle, files.version_function) : nullptr;
  const auto major = function ? static_cast<int>(reinterpret_cast<size_t (*)()>(function)() / 1000) : 0;
  if (major <= files.newest_major_version) return {};
  return fmt::format("it is built for CUDA {}, but the driver has CUDA {}", major, files.newest_major_version);
}

void* open_library(const LibraryFiles& files) {
  std::string first_problem;
  for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
    for (const char* name : files.names) {
      void* const handle = dlopen(name, RTLD_NOW | RTLD_LOCAL | only_if_loaded);
      if (!handle && only_if_loaded != 0) continue;
      const std::string problem = handle ? version_problem(handle, files) : dlerror();
      if (problem.empty()) return handle;
      if (handle) dlclose(handle);
      if (first_problem.empty()) first_problem = problem;
    }
  }
  fail(ErrorKind::Unsupported, "cannot open {}: {}\n  {}", files.title, first_problem, files.remedy);
}

}  // namespace

NvidiaLibrary::NvidiaLibrary(LibraryFiles files) : files_(std::move(files)), handle_(open_library(files_)) {}

bool NvidiaLibrary::is_forked() { return has_forked; }

void NvidiaLibrary::watch_for_forks() {
  pthread_atfork(nullptr, nullptr, [] { has_forked = true; });
}

void NvidiaLibrary::refuse_if_forked() {
  if (!has_forked) return;
  fail(ErrorKind::Unsupported,
       "this process was forked from one that had used a GPU, and CUDA does not work after a fork\n  Fork before the "
       "first use, or start the process afresh, as `multiprocessing.get_context(\"spawn\")` does.");
}

void* NvidiaLibrary::symbol(const char* name) const {
  void* const address = dlsym(handle_, name);
  if (!address) fail(ErrorKind::Unsupported, "{} is too old: it lacks {}\n  {}", files_.title, name, files_.remedy);
  return address;
}

void NvidiaLibrary::report(const char* function, int status) const {
  refuse_if_forked();
  fail("{} failed in {}: {} (status {})", files_.title, function, describe(status), status);
}

}  // namespace relight::cuda
