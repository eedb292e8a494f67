#pragma once

#include <mutex>

#include "api/model.h"
#include "backends/codegen/compile_routines.h"
#include "runtime/plan/workspace.h"
#include "runtime/regions.h"

namespace relight {

/// Joins the lowering passes, a backend and its plans, for one model.
class PlanCompiler : public RegionCompiler {
 public:
  /// The one for the device or the instruction set of `options`.
  static std::unique_ptr<PlanCompiler> create(const Options& options);

  std::shared_ptr<const Plan> compile(Graph& graph, std::vector<size_t> written,
                                      std::chrono::duration<double> capture_time) final;

  CompileStatistics statistics() const;
  /// As `Model::listing`.
  virtual std::string listing(bool as_assembly) const = 0;

 protected:
  explicit PlanCompiler(const Options& options);

  Workspace& workspace() { return workspace_; }

  virtual const Target& target() const = 0;
  /// For a lowered graph. Null if it had better be interpreted.
  virtual std::shared_ptr<const Plan> make_plan(const Graph& graph, std::vector<size_t> written) = 0;
  virtual CodeStatistics code_statistics() const = 0;

 private:
  Workspace workspace_;
  mutable std::mutex mutex_;
  int64_t plans_ = 0;
  std::chrono::duration<double> time_{};  ///< With code generation.
};

}  // namespace relight
