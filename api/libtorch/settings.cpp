#include "api/libtorch/include/core/settings.h"

#include <cstdlib>
#include <mutex>

#include "api/inspect/introspection.h"
#include "api/libtorch/call.h"
#include "ir/support/os.h"

using relight::libtorch::call;
using relight::libtorch::LazyOperator;

namespace at::inline on_relight {
namespace {

std::atomic<int>& thread_count() {
  static std::atomic<int> count = [] {
    const char* text = std::getenv("OMP_NUM_THREADS");
    const auto asked = static_cast<int>(text ? std::strtol(text, nullptr, 10) : 0);
    return asked > 0 ? asked : relight::os::available_processors();
  }();
  return count;
}

std::atomic<int> interop_thread_count = 1;

}  // namespace

void set_num_threads(int count) {
  TORCH_CHECK(count > 0, "Expected positive number of threads");
  thread_count() = count;
}

int get_num_threads() { return thread_count(); }

void set_num_interop_threads(int count) {
  TORCH_CHECK(count > 0, "Expected positive number of threads");
  interop_thread_count = count;
}

int get_num_interop_threads() { return interop_thread_count; }

std::string show_config() { return "Relight, with the API of libtorch " TORCH_VERSION "\n"; }

std::string get_parallel_info() { return c10::str("Each module uses up to ", get_num_threads(), " threads.\n"); }

void manual_seed(uint64_t seed) { relight::seed_generator(seed); }

Generator::Generator(uint64_t seed) {
  static LazyOperator op{"aten::Generator"};
  object_ = std::make_shared<const IValue>(call<IValue>(op, {std::nullopt, static_cast<int64_t>(seed)}));
}

void Generator::set_current_seed(uint64_t seed) {
  static LazyOperator op{"aten::manual_seed.generator"};
  call<void>(op, {*this, static_cast<int64_t>(seed)});
}

uint64_t Generator::current_seed() const {
  static LazyOperator op{"aten::initial_seed"};
  return call<uint64_t>(op, {*this});
}

}  // namespace at::inline on_relight

namespace torch::inline on_relight::jit {
namespace {

std::atomic<bool> profiling_mode = true;
std::atomic<bool> executor_mode = true;
std::atomic<bool> optimizes = true;
std::atomic<size_t> profiled_runs = 1;
std::atomic<size_t> bailout_depth = 20;
std::mutex strategy_mutex;

FusionStrategy& fusion_strategy() {
  static FusionStrategy strategy{{FusionBehavior::STATIC, 2}, {FusionBehavior::DYNAMIC, 10}};
  return strategy;
}

}  // namespace

std::atomic<bool>& getProfilingMode() { return profiling_mode; }

std::atomic<bool>& getExecutorMode() { return executor_mode; }

std::atomic<size_t>& getNumProfiledRuns() { return profiled_runs; }

std::atomic<size_t>& getBailoutDepth() { return bailout_depth; }

void setGraphExecutorOptimize(bool is_on) { optimizes = is_on; }

bool getGraphExecutorOptimize() { return optimizes; }

FusionStrategy getFusionStrategy() {
  const std::scoped_lock lock(strategy_mutex);
  return fusion_strategy();
}

FusionStrategy setFusionStrategy(const FusionStrategy& strategy) {
  const std::scoped_lock lock(strategy_mutex);
  return std::exchange(fusion_strategy(), strategy);
}

}  // namespace torch::inline on_relight::jit
