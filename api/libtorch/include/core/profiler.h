#pragma once

#include <set>

#include "error.h"

// No profiler listens to these, so they do nothing.
#define RECORD_FUNCTION(...) static_cast<void>(0)
#define RECORD_USER_SCOPE(...) static_cast<void>(0)
#define C10_LOG_API_USAGE_ONCE(...) static_cast<void>(0)

/// Programs start libtorch's profiler if their users ask for it. Such code compiles here, and throws if it is reached.
namespace torch {
inline namespace on_relight {
namespace profiler::impl {

enum class ActivityType : uint8_t { CPU, XPU, CUDA };
enum class ProfilerState : uint8_t { Disabled, CPU, CUDA, NVTX, ITT, KINETO };

struct ExperimentalConfig {};

struct ProfilerConfig {
  template <class... Settings>
  explicit ProfilerConfig(ProfilerState /*state*/, const Settings&... /*settings*/) {}
};

[[noreturn]] inline void refuse() {
  throw NotImplementedError("Relight lacks libtorch's profiler; `relight profile` times the kernels of a model");
}

}  // namespace profiler::impl

namespace autograd::profiler {

using torch::profiler::impl::ActivityType;
using torch::profiler::impl::ProfilerConfig;
using torch::profiler::impl::ProfilerState;
using torch::profiler::impl::refuse;

struct ProfilerResult {
  void save(const std::string& /*path*/) { refuse(); }
};

inline void prepareProfiler(const ProfilerConfig& /*config*/, const std::set<ActivityType>& /*activities*/) {
  refuse();
}
inline void enableProfiler(const ProfilerConfig& /*config*/, const std::set<ActivityType>& /*activities*/) { refuse(); }
inline std::unique_ptr<ProfilerResult> disableProfiler() { refuse(); }

struct RecordProfile {
  explicit RecordProfile(const std::string& /*path*/) { refuse(); }
  explicit RecordProfile(std::ostream& /*out*/) { refuse(); }
};

}  // namespace autograd::profiler
}  // namespace on_relight
}  // namespace torch
