#include "backends/cuda/driver/library_files.h"

#include <fmt/format.h>

#include "backends/cuda/driver/driver.h"

// A library needs a driver of at least its own major version of CUDA. In the Python package, `$ORIGIN/..` is the folder
// into which pip installs NVIDIA's packages too.
namespace relight::cuda {
namespace {

bool runs_cuda_13() { return Driver::get().major_version() >= 13; }

std::string remedy(const char* package) {
  return fmt::format("Run `pip install {}`, or add its folder to LD_LIBRARY_PATH.", package);
}

}  // namespace

LibraryFiles cublas_files() {
  std::vector<const char*> names;
  if (runs_cuda_13()) names = {"libcublasLt.so.13", "$ORIGIN/../nvidia/cu13/lib/libcublasLt.so.13"};
  names.insert(names.end(), {"libcublasLt.so.12", "$ORIGIN/../nvidia/cublas/lib/libcublasLt.so.12"});
  return {"cuBLASLt", names, remedy(runs_cuda_13() ? "nvidia-cublas" : "nvidia-cublas-cu12")};
}

LibraryFiles cudnn_files() {
  return {.title = "cuDNN",
          .names = {"libcudnn.so.9", "$ORIGIN/../nvidia/cudnn/lib/libcudnn.so.9"},
          .remedy = remedy(runs_cuda_13() ? "nvidia-cudnn-cu13" : "nvidia-cudnn-cu12"),
          .version_function = "cudnnGetCudartVersion",
          .newest_major_version = Driver::get().major_version()};
}

}  // namespace relight::cuda
