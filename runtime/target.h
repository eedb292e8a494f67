#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph/graph.h"
#include "runtime/dispatch/operator.h"

namespace relight {

/// Generated code. It does the tasks from `begin` to `end`, and returns nonzero if an index or a divisor was invalid.
using KernelFunction = int32_t (*)(std::byte* const* operands, const int64_t* parameters, int64_t begin, int64_t end,
                                   std::byte* scratch);

/// The algorithms that could do a kernel's work, if there are several. The backend numbers them.
struct KernelAlgorithms {
  Dims cycles;        ///< A rough cost of each.
  size_t chosen = 0;  ///< The one that the kernel has.
};

/// How to run one `prim::Kernel` node.
struct KernelCall {
  /// The first element of a value of the graph, or else of a tensor that the backend made, such as packed weights.
  struct Operand {
    Value* value = nullptr;
    Tensor tensor;
  };

  KernelFunction function = nullptr;
  std::vector<Operand> operands;
  VariableWords parameters;
  Size tasks = 1;      ///< Pieces of work that can run on different threads.
  Size cycles;         ///< A rough cost on one thread, to decide whether others should help.
  Size scratch_bytes;  ///< Each thread gets this much.
  KernelAlgorithms algorithms;
  /// Whether the function can also compute a band of rows. See runtime/plan/kernel_rows.h.
  bool takes_bands = false;
};

/// What the lowering passes ask of a backend.
class Target {
 public:
  virtual ~Target() = default;

  /// Gives the result of a contraction under capture in terms of other operators, or nothing to keep it whole.
  virtual std::optional<IValue> lower(const Operator& contraction, Args args) const = 0;
  /// Whether it has code for a pointwise operator, a reduction, a gather, an overwrite or a contraction.
  virtual bool can_compile(const JitNode& node) const = 0;
  /// The order of dimensions that an input of a contraction must be copied to, or nothing if `geometry` will do.
  virtual std::optional<Dims> required_order(const JitNode& contraction, size_t input,
                                             const Geometry& geometry) const = 0;
  /// Whether its plans can run a chain of kernels band by band.
  virtual bool runs_bands() const { return false; }
};

/// A backend whose kernels are functions in this process.
class HostTarget : public Target {
 public:
  /// The size of the largest cache that a core has to itself.
  virtual int64_t cache_bytes() const = 0;
  /// One call for each `prim::Kernel` node. Its code stays valid as long as the target lives.
  virtual std::vector<KernelCall> compile(std::span<const JitNode* const> kernels) = 0;
  /// The same for one node, with another of its `KernelAlgorithms` if that is right for its weights.
  virtual KernelCall compile(const JitNode& kernel, size_t algorithm) = 0;
};

}  // namespace relight
