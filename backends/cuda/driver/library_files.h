#pragma once

#include "backends/cuda/driver/nvidia_library.h"

/// Where NVIDIA's libraries may be, as far as the driver can run them.
namespace relight::cuda {

LibraryFiles cublas_files();
LibraryFiles cudnn_files();

}  // namespace relight::cuda
