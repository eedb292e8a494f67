#include "api/compile/plan_compiler.h"

#include "backends/codegen/executable_memory.h"
#include "backends/cpu/cpu_target.h"
#include "backends/cuda/cuda_backend.h"
#include "passes/lowering/lower_region.h"
#include "runtime/plan/host_plan.h"
#include "runtime/plan/thread_pool.h"

namespace relight {
namespace {

class HostCompiler final : public PlanCompiler {
 public:
  explicit HostCompiler(const Options& options)
      : PlanCompiler(options),
        target_(Machine::preferred(options.instruction_set), workspace(), CodeCache(CodeCache::default_folder()),
                options.keeps_listing) {
    if (!target_.machine().runs_here && !options.keeps_listing)
      fail(ErrorKind::Unsupported, "this processor cannot run code for {}", target_.machine().cpu);
  }

  std::string listing(bool as_assembly) const override { return target_.jit().listing(as_assembly); }

 protected:
  const Target& target() const override { return target_; }

  std::shared_ptr<const Plan> make_plan(const Graph& graph, std::vector<size_t> written) override {
    if (!may_execute_generated_code()) return nullptr;  // A process can give up that right after it has loaded a model.
    return std::make_shared<const HostPlan>(graph, std::move(written), target_, workspace());
  }

  CodeStatistics code_statistics() const override { return target_.jit().statistics(); }

 private:
  CpuTarget target_;
};

}  // namespace

std::unique_ptr<PlanCompiler> PlanCompiler::create(const Options& options) {
  const bool is_for_gpu = options.device.type == DeviceType::CUDA || options.instruction_set.starts_with("sm_");
  return is_for_gpu ? make_gpu_compiler(options) : std::make_unique<HostCompiler>(options);
}

PlanCompiler::PlanCompiler(const Options& options) : workspace_(options.threads) {}

std::shared_ptr<const Plan> PlanCompiler::compile(Graph& graph, std::vector<size_t> written,
                                                  std::chrono::duration<double> capture_time) {
  const auto start = std::chrono::steady_clock::now();
  try {
    lower_region(graph, target());
  } catch (const NeedsData&) {  // A composite read a tensor that was known whole, but not in its parts.
    return nullptr;
  }
  std::shared_ptr<const Plan> plan = make_plan(graph, std::move(written));
  const std::scoped_lock lock(mutex_);
  plans_ += plan ? 1 : 0;
  time_ += capture_time + (std::chrono::steady_clock::now() - start);
  return plan;
}

CompileStatistics PlanCompiler::statistics() const {
  const CodeStatistics code = code_statistics();
  const std::scoped_lock lock(mutex_);
  return {plans_, code.routines, (time_ - code.time).count(), code.time.count()};
}

}  // namespace relight
