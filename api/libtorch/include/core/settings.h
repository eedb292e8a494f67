#pragma once

#include <atomic>

#include "../tensors/tensor.h"

/// The switches of the process. Those that tune libtorch's executors and backends change nothing.
namespace at {
inline namespace on_relight {

/// Sets how many threads each module uses, from its next call on. The default is `OMP_NUM_THREADS`, or else one for
/// each processor.
void set_num_threads(int count);
int get_num_threads();
inline void init_num_threads() {}
void set_num_interop_threads(int count);
int get_num_interop_threads();

/// Runs `body` on the whole range, on this thread.
template <class Body>
void parallel_for(int64_t begin, int64_t end, int64_t /*grain*/, const Body& body) {
  if (begin < end) body(begin, end);
}
template <class T, class Body, class Combine>
T parallel_reduce(int64_t begin, int64_t end, int64_t /*grain*/, T identity, const Body& body,
                  const Combine& /*combine*/) {
  return begin < end ? body(begin, end, identity) : identity;
}
namespace internal {
inline constexpr int64_t GRAIN_SIZE = 32768;
}  // namespace internal
inline int get_thread_num() { return 0; }
inline bool in_parallel_region() { return false; }

// These describe Relight, for a program's log.
std::string show_config();
std::string get_parallel_info();

/// Restarts the generator from which operators and models draw, unless they are given another.
void manual_seed(uint64_t seed);

class CPUGeneratorImpl;
inline constexpr uint64_t default_rng_seed_val = 67280421310721;
template <class Implementation>
Generator make_generator(uint64_t seed = default_rng_seed_val) {
  return Generator(seed);
}
namespace detail {
inline Generator createCPUGenerator(uint64_t seed = default_rng_seed_val) { return Generator(seed); }
}  // namespace detail

// These headers reach only the CPU.
inline bool hasCUDA() { return false; }
inline bool hasHIP() { return false; }
inline bool hasMPS() { return false; }
inline bool hasXPU() { return false; }
inline bool hasMKL() { return false; }
inline bool hasMKLDNN() { return false; }
inline bool hasOpenMP() { return false; }
inline size_t getNumGPUs() { return 0; }

enum class QEngine : uint8_t { NoQEngine, FBGEMM, QNNPACK, ONEDNN, X86 };

class Context {
 public:
  // None of these libraries is in use, so their switches are off and stay off.
  bool allowTF32CuBLAS() const { return false; }
  void setAllowTF32CuBLAS(bool /*is_on*/) {}
  bool allowTF32CuDNN() const { return false; }
  void setAllowTF32CuDNN(bool /*is_on*/) {}
  void setAllowFP16ReductionCuBLAS(bool /*is_on*/) {}
  void setFloat32MatmulPrecision(const std::string& /*precision*/) {}
  bool benchmarkCuDNN() const { return false; }
  void setBenchmarkCuDNN(bool /*is_on*/) {}
  bool deterministicCuDNN() const { return false; }
  void setDeterministicCuDNN(bool /*is_on*/) {}
  bool userEnabledCuDNN() const { return false; }
  void setUserEnabledCuDNN(bool /*is_on*/) {}
  bool userEnabledMkldnn() const { return false; }
  void setUserEnabledMkldnn(bool /*is_on*/) {}
  void setDeterministicMkldnn(bool /*is_on*/) {}
  void setUserEnabledNNPACK(bool /*is_on*/) {}
  void setAllowBF16ReductionCuBLAS(bool /*is_on*/) {}
  void setSDPUseCuDNN(bool /*is_on*/) {}
  void setSDPUseFlash(bool /*is_on*/) {}
  void setSDPUseMath(bool /*is_on*/) {}
  void setSDPUseMemEfficient(bool /*is_on*/) {}

  /// Relight's own kernels serve quantized models, whichever engine is named.
  void setQEngine(QEngine engine) { engine_ = engine; }
  QEngine qEngine() const { return engine_; }
  static std::vector<QEngine> supportedQEngines() { return {QEngine::QNNPACK, QEngine::FBGEMM}; }
  /// Results repeat either way.
  void setDeterministicAlgorithms(bool is_on, bool /*only_warns*/) { is_deterministic_ = is_on; }
  bool deterministicAlgorithms() const { return is_deterministic_; }
  /// Returns false, which says that denormal numbers are not flushed.
  bool setFlushDenormal(bool /*is_on*/) { return false; }
  static bool hasCUDA() { return at::hasCUDA(); }
  static bool hasCuDNN() { return false; }
  static bool hasMPS() { return at::hasMPS(); }

 private:
  std::atomic<QEngine> engine_ = QEngine::FBGEMM;
  std::atomic<bool> is_deterministic_ = false;
};

struct NoTF32Guard {};

inline Context& globalContext() {
  static Context context;
  return context;
}

}  // namespace on_relight
}  // namespace at

namespace torch {
inline namespace on_relight {

namespace cuda {
inline DeviceIndex device_count() { return 0; }
inline bool is_available() { return false; }
inline bool cudnn_is_available() { return false; }
inline void manual_seed(uint64_t /*seed*/) {}
inline void manual_seed_all(uint64_t /*seed*/) {}
inline void synchronize(int64_t /*device*/ = -1) { throw Error("No CUDA GPUs are available"); }
}  // namespace cuda

namespace mps {
inline bool is_available() { return false; }
inline void synchronize() { throw Error("No MPS device is available"); }
}  // namespace mps

namespace xpu {
inline size_t device_count() { return 0; }
inline bool is_available() { return false; }
}  // namespace xpu

namespace jit {

std::atomic<bool>& getProfilingMode();
std::atomic<bool>& getExecutorMode();
std::atomic<size_t>& getNumProfiledRuns();
std::atomic<size_t>& getBailoutDepth();
void setGraphExecutorOptimize(bool is_on);
bool getGraphExecutorOptimize();
inline bool tensorExprFuserEnabled() { return false; }
inline void setTensorExprFuserEnabled(bool /*is_on*/) {}
inline void setTensorExprDynamicShapeFusionEnabled(bool /*is_on*/) {}
inline void overrideCanFuseOnCPU(bool /*is_on*/) {}
inline void overrideCanFuseOnGPU(bool /*is_on*/) {}

enum class FusionBehavior : uint8_t { STATIC, DYNAMIC };
using FusionStrategy = std::vector<std::pair<FusionBehavior, size_t>>;
FusionStrategy getFusionStrategy();
/// Returns the one before.
FusionStrategy setFusionStrategy(const FusionStrategy& strategy);

class GraphOptimizerEnabledGuard {
 public:
  GraphOptimizerEnabledGuard(bool is_on) { setGraphExecutorOptimize(is_on); }
  GraphOptimizerEnabledGuard(const GraphOptimizerEnabledGuard&) = delete;
  GraphOptimizerEnabledGuard& operator=(const GraphOptimizerEnabledGuard&) = delete;
  ~GraphOptimizerEnabledGuard() { setGraphExecutorOptimize(outer_); }

 private:
  bool outer_ = getGraphExecutorOptimize();
};

}  // namespace jit
}  // namespace on_relight
}  // namespace torch
