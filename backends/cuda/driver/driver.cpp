#include "backends/cuda/driver/driver.h"

#include "ir/support/error.h"

namespace relight::cuda {
namespace {

/// CUDA 12.1, the first that reads PTX 8.1.
constexpr int oldest_version = 12010;
constexpr const char* remedy = "Install NVIDIA's driver 530 or later, or load the model for the CPU.";

}  // namespace

Driver::Driver() : NvidiaLibrary({"the CUDA driver", {"libcuda.so.1"}, remedy}) {
  if (const int failure = initialize.status(0)) {
    fail(ErrorKind::Unsupported, "the CUDA driver cannot start: {} (status {}){}", Driver::describe(failure), failure,
         failure == not_initialized ? "\n  It cannot in a process that was forked from one that had used a GPU." : "");
  }
  version(&version_);
  if (version_ < oldest_version) {
    fail(ErrorKind::Unsupported, "the CUDA driver is too old: it has CUDA {}.{}, and Relight needs 12.1\n  {}",
         major_version(), version_ % 1000 / 10, remedy);
  }
  watch_for_forks();
}

const Driver& Driver::get() {
  static const auto* const driver = new Driver;  // Never freed: tensors may need it to the end.
  return *driver;
}

const char* Driver::describe(int status) const {
  const char* text = nullptr;
  return error_string.status(status, &text) == 0 ? text : "an unknown error";
}

}  // namespace relight::cuda
