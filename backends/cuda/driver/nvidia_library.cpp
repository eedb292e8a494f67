#include "backends/cuda/driver/nvidia_library.h"

#include <dlfcn.h>

#include "ir/support/error.h"

namespace relight::cuda {

NvidiaLibrary::NvidiaLibrary(std::string title, std::initializer_list<const char*> files, std::string remedy)
    : title_(std::move(title)), remedy_(std::move(remedy)) {
  std::string first_problem;
  for (const char* file : files) {
    handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (handle_) return;
    if (first_problem.empty()) first_problem = dlerror();
  }
  fail(ErrorKind::Unsupported, "cannot open {}: {}\n  {}", title_, first_problem, remedy_);
}

void* NvidiaLibrary::symbol(const char* name) const {
  void* const address = dlsym(handle_, name);
  if (!address) fail(ErrorKind::Unsupported, "{} is too old: it lacks {}\n  {}", title_, name, remedy_);
  return address;
}

void NvidiaLibrary::report(const char* function, int status) const {
  fail("{} failed in {}: {} (status {})", title_, function, describe(status), status);
}

}  // namespace relight::cuda
