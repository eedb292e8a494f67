#pragma once

#include <mutex>

#include "api/model.h"
#include "backends/backend.h"
#include "backends/cpu/weight_types.h"
#include "passes/pipeline.h"
#include "runtime/capture/region_compiler.h"
#include "runtime/plan/workspace.h"

namespace relight {

/// Joins the lowering passes and a backend, for one model.
class PlanCompiler final : public RegionCompiler {
 public:
  /// The backend is the one for the device or the instruction set of `options`.
  explicit PlanCompiler(const Options& options, WeightTypes weight_types = {});

  bool takes_variable_sizes() const override { return backend_->takes_variable_sizes(); }
  TemplateOrReason compile(Graph& graph, std::vector<size_t> written,
                           std::chrono::duration<double> capture_time) override;
  NumberFunction compile(const NumberCode& code) override;
  void count_instance(std::chrono::duration<double> time) override;

  const Backend& backend() const { return *backend_; }
  CompileStatistics statistics() const;

 private:
  Workspace workspace_;
  std::unique_ptr<Backend> backend_;
  Pipeline lowering_;
  mutable std::mutex mutex_;
  int64_t templates_ = 0;
  int64_t plans_ = 0;
  std::chrono::duration<double> instance_time_{};
  std::chrono::duration<double> time_{};  ///< It includes that of generating code.
};

/// Whether `options` ask for the code of a GPU, to run or only to list.
bool targets_gpu(const Options& options);

/// Makes a GPU ready for tensors and models, and returns its name with its index. Throws an `ErrorKind::Unsupported`
/// error if it cannot be used.
Device open_gpu(Device device);

}  // namespace relight
