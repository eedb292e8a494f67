#pragma once

#include "backends/codegen/machine.h"
#include "backends/cuda/kernels/contractions.h"
#include "backends/cuda/libraries/libraries.h"
#include "runtime/plan/workspace.h"
#include "runtime/target.h"

namespace relight {

/// Decides what an NVIDIA GPU launches for a region. Several threads may use it.
class CudaTarget final : public Target {
 public:
  /// `workspace` must outlive it. Without a `gpu`, it assumes that the libraries take every call.
  CudaTarget(cuda::Gpu* gpu, Machine machine, Workspace& workspace, cuda::Rounding rounding)
      : machine_(std::move(machine)), workspace_(workspace), rounding_(rounding), libraries_(gpu) {}

  const Machine& machine() const { return machine_; }

  /// The launches for each node of a lowered region. A call that has none is left to the CPU, and a kernel that has
  /// none is done by the launches of the next.
  std::vector<cuda::Launches> describe(const Graph& graph) const;

  std::optional<IValue> lower(const Operator& contraction, Args args) const override;
  bool can_compile(const JitNode& node) const override;
  std::optional<Dims> required_order(const JitNode& contraction, size_t input, const Geometry& geometry) const override;

 private:
  cuda::Launches describe(const JitNode& node) const;

  Machine machine_;
  Workspace& workspace_;
  cuda::Rounding rounding_;
  cuda::Libraries libraries_;
};

}  // namespace relight
