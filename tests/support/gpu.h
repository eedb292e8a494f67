#pragma once

#include "api/compile/plan_compiler.h"
#include "tests/support/values.h"

namespace relight::testing {

inline constexpr Device first_gpu{DeviceType::CUDA, 0};

/// Why a test that needs a GPU cannot run, or an empty string if it can.
inline std::string gpu_problem() {
  return error_of([] { open_gpu(first_gpu); });
}

}  // namespace relight::testing
