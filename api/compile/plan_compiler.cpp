#include "api/compile/plan_compiler.h"

#include "backends/codegen/lowerings.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/cuda_key.h"
#include "ir/sizes/size_tape.h"
#include "passes/libraries/library_pipeline.h"
#include "passes/lowering/lower_region.h"
#include "runtime/plan/size_tables.h"

namespace relight {
namespace {

std::unique_ptr<Backend> backend_for(const Options& options, Workspace& workspace, WeightTypes weight_types) {
  if (!targets_gpu(options))
    return make_cpu_backend(options.instruction_set, workspace, options.keeps_listing, std::move(weight_types));
  return make_cuda_backend(options.device, options.instruction_set, workspace, options.precision == "tf32",
                           options.keeps_listing);
}

std::unique_ptr<RegionCompiler> make_gpu_compiler(Device gpu, bool allows_tf32) {
  return std::make_unique<PlanCompiler>(Options{.device = gpu, .precision = allows_tf32 ? "tf32" : "f32"});
}

}  // namespace

bool targets_gpu(const Options& options) {
  return options.device.type == DeviceType::CUDA || options.instruction_set.starts_with("sm_");
}

PlanCompiler::PlanCompiler(const Options& options, WeightTypes weight_types)
    : workspace_(options.threads),
      backend_(backend_for(options, workspace_, std::move(weight_types))),
      lowering_(targets_gpu(options) ? library_pipeline(backend_->target(), cache_in(workspace_))
                                     : lowering_pipeline(backend_->target())) {}

TemplateOrReason PlanCompiler::compile(Graph& graph, std::vector<size_t> written,
                                       std::chrono::duration<double> capture_time) {
  const auto start = std::chrono::steady_clock::now();
  try {
    run_pipeline(lowering_, {{&graph}}, {});
  } catch (const NeedsData&) {
    return {.reason = "an operator in its region cannot be decomposed without the elements of a tensor"};
  }
  if (graph.size_tape) graph.size_tape->location = {};  // What the backend pins is not due to the last call.
  SizeTables tables(graph);
  TemplateOrReason made = backend_->make_template(graph, std::move(written));
  made.plans = std::move(tables).supplied_to(std::move(made.plans));
  const std::scoped_lock lock(mutex_);
  templates_ += made.plans ? 1 : 0;
  time_ += capture_time + (std::chrono::steady_clock::now() - start);
  return made;
}

NumberFunction PlanCompiler::compile(const NumberCode& code) {
  const auto start = std::chrono::steady_clock::now();
  NumberFunction function = backend_->make_function(code);
  const std::scoped_lock lock(mutex_);
  time_ += std::chrono::steady_clock::now() - start;
  return function;
}

void PlanCompiler::count_instance(std::chrono::duration<double> time) {
  const std::scoped_lock lock(mutex_);
  ++plans_;
  instance_time_ += time;
}

CompileStatistics PlanCompiler::statistics() const {
  const CodeStatistics code = backend_->statistics();
  const std::scoped_lock lock(mutex_);
  return {plans_,     code.routines,         (time_ - code.time + instance_time_).count(), code.time.count(),
          templates_, instance_time_.count()};
}

Device open_gpu(Device device) { return cuda::activate(device, make_gpu_compiler); }

}  // namespace relight
