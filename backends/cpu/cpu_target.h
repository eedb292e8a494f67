#pragma once

#include "backends/codegen/jit/jit.h"
#include "backends/cpu/kernels/sharing/weight_sharing.h"
#include "backends/cpu/spill_file.h"
#include "backends/cpu/weight_types.h"
#include "runtime/plan/workspace.h"
#include "runtime/target.h"

namespace relight {

/// Generates vector code for a CPU. Several threads may use it.
class CpuTarget final : public HostTarget {
 public:
  /// `workspace` must outlive it. `keeps_listing` is as for `Jit`.
  CpuTarget(const Machine& machine, Workspace& workspace, CodeCache cache, bool keeps_listing = false,
            WeightTypes weight_types = {});

  const Machine& machine() const { return machine_; }
  Jit& jit() { return jit_; }
  const Jit& jit() const { return jit_; }

  /// The routine and the call for each `prim::Kernel` node of one region. No code is generated yet.
  std::vector<std::unique_ptr<KernelCode>> describe(std::span<const JitNode* const> kernels) const;

  std::optional<IValue> lower(const Operator& contraction, Args args) const override;
  bool can_compile(const JitNode& node) const override;
  std::optional<Dims> required_order(const JitNode& contraction, size_t input, const Geometry& geometry) const override;
  bool runs_bands() const override { return true; }
  int64_t cache_bytes() const override { return machine_.cache_bytes; }
  std::vector<KernelCall> compile(std::span<const JitNode* const> kernels) override;
  KernelCall compile(const JitNode& kernel, size_t algorithm) override;

 private:
  std::vector<KernelCall> link(std::span<const std::unique_ptr<KernelCode>> codes);

  Machine machine_;
  Workspace& workspace_;
  WeightTypes weight_types_;
  mutable cpu::SpillFile originals_;  ///< It holds the weights whose rounded forms the kernels read.
  Jit jit_;
  cpu::WeightSharing sharing_;
};

}  // namespace relight
