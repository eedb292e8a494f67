#include "backends/cpu/cpu_backend.h"

#include <atomic>

#include "backends/codegen/jit/executable_memory.h"
#include "backends/cpu/cpu_target.h"
#include "backends/cpu/number_routine.h"
#include "runtime/plan/host/host_template.h"

namespace relight {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Machine& machine, Workspace& workspace, bool keeps_listing, WeightTypes weight_types)
      : workspace_(workspace),
        target_(machine, workspace, CodeCache(CodeCache::default_folder()), keeps_listing, std::move(weight_types)) {}

  const Target& target() const override { return target_; }

  bool takes_variable_sizes() const override { return true; }

  TemplateOrReason make_template(const Graph& graph, std::vector<size_t> written) override {
    // A process can give up that right after it has loaded a model.
    if (!may_execute_generated_code()) return {.reason = "this process may not make memory executable"};
    return {std::make_shared<const HostTemplate>(graph, std::move(written), target_, workspace_)};
  }

  NumberFunction make_function(const NumberCode& code) override {
    if (!may_execute_generated_code() || !target_.machine().runs_here) return nullptr;
    return cpu::compile_numbers(code, function_count_++, target_.jit());
  }

  CodeStatistics statistics() const override { return target_.jit().statistics(); }
  std::string listing(bool as_assembly) const override { return target_.jit().listing(as_assembly); }

 private:
  Workspace& workspace_;
  CpuTarget target_;
  std::atomic<int64_t> function_count_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(std::string_view instruction_set, Workspace& workspace, bool keeps_listing,
                                          WeightTypes weight_types) {
  const Machine machine = Machine::preferred(instruction_set);
  if (!machine.runs_here && !keeps_listing)
    fail(ErrorKind::Unsupported, "this processor cannot run code for {}", machine.description());
  return std::make_unique<CpuBackend>(machine, workspace, keeps_listing, std::move(weight_types));
}

}  // namespace relight
