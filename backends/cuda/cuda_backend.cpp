#include "backends/cuda/cuda_backend.h"

#include <unordered_set>

#include "backends/codegen/listing.h"
#include "backends/cuda/cuda_target.h"
#include "backends/cuda/driver/arenas.h"
#include "backends/cuda/gpu_plan.h"
#include "backends/cuda/gpu_template.h"

namespace relight {
namespace {

class FailingPlan final : public Plan {
 public:
  FailingPlan() : Plan({}) {}

  bool run(Inputs /*inputs*/, Results& /*results*/) const override { return false; }
  int64_t bytes() const override { return 0; }
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(cuda::Gpu* gpu, Machine machine, Workspace& workspace, cuda::Rounding rounding, bool keeps_listing)
      : gpu_(gpu), workspace_(workspace), target_(gpu, std::move(machine), workspace, rounding) {
    if (keeps_listing) listing_.emplace();
  }

  ~CudaBackend() override {
    if (gpu_) gpu_->arenas().drop(&workspace_);
  }

  std::string listing(bool as_assembly) const override {
    const std::scoped_lock lock(mutex_);
    return listing_.value().text(target_.machine(), as_assembly);
  }

  const Target& target() const override { return target_; }

  bool takes_variable_sizes() const override { return gpu_ != nullptr; }

  TemplateOrReason make_template(const Graph& graph, std::vector<size_t> written) override {
    const auto plan = [this, written = std::move(written), replays = std::make_shared<cuda::GpuPlan::Replays>()](
                          const Graph& plain) { return make_plan(plain, written, replays); };
    return {graph.size_tape ? std::make_shared<const cuda::GpuTemplate>(graph, plan) : PlanTemplate::of(plan(graph))};
  }

  CodeStatistics statistics() const override {
    const std::scoped_lock lock(mutex_);
    return {std::ssize(names_), code_time_};
  }

 private:
  std::shared_ptr<const Plan> make_plan(const Graph& graph, const std::vector<size_t>& written,
                                        std::shared_ptr<cuda::GpuPlan::Replays> replays) {
    cuda::GpuPlan::Parts parts{.replays = std::move(replays)};
    std::vector<const Routine*> routines;
    parts.launches = target_.describe(graph);
    for (const cuda::Launches& launches : parts.launches) {
      for (const auto& launch : launches.all) {
        if (launch->routine()) routines.push_back(launch->routine());
      }
    }
    const auto start = std::chrono::steady_clock::now();
    if (gpu_) parts.functions = gpu_->load(routines, cache_, workspace_.threads());
    note(routines, std::chrono::steady_clock::now() - start);
    if (!gpu_) return std::make_shared<const FailingPlan>();
    return std::make_shared<const cuda::GpuPlan>(graph, written, parts, *gpu_, workspace_);
  }

  void note(std::span<const Routine* const> routines, std::chrono::duration<double> time) {
    const std::scoped_lock lock(mutex_);
    code_time_ += time;
    for (const Routine* routine : routines) {
      if (names_.insert(routine->name()).second && listing_) listing_->add(*routine);
    }
  }

  cuda::Gpu* gpu_;
  Workspace& workspace_;
  CudaTarget target_;
  CodeCache cache_{CodeCache::default_folder()};
  mutable std::mutex mutex_;
  std::unordered_set<std::string> names_;
  std::chrono::duration<double> code_time_{};
  std::optional<Listing> listing_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(Device device, std::string_view architecture, Workspace& workspace,
                                           bool allows_tf32, bool keeps_listing) {
  cuda::Gpu* const gpu = device.type == DeviceType::CUDA ? &cuda::Gpu::get(device) : nullptr;
  Machine machine = gpu ? gpu->machine() : Machine::gpu(architecture);
  if (!gpu && !keeps_listing) fail(ErrorKind::Unsupported, "this processor cannot run code for {}", architecture);
  return std::make_unique<CudaBackend>(gpu, std::move(machine), workspace, cuda::Rounding{allows_tf32}, keeps_listing);
}

}  // namespace relight
