#pragma once

#include <mutex>
#include <set>

#include "runtime/plan/plan_builder.h"
#include "runtime/target.h"

namespace relight {

/// The kernels of a template that have several algorithms, of which each suits some sizes.
///
/// The template has the one that suited the captured sizes, and that is right for all. An instance takes others only if
/// its whole plan gets much faster, since the first to need them waits for their code and their packed weights, and
/// those stay in memory. The choice follows from the sizes alone, so a shape always gets the same bits.
class KernelAlternatives {
 public:
  /// A kernel that an instance runs in place of the template's.
  struct Choice {
    size_t step;
    KernelCall call;  ///< Its sizes are plain, and its operands have become `addresses`.
    std::vector<Address> addresses;
    std::vector<Tensor> constants;  ///< The instance must hold them.
  };

  explicit KernelAlternatives(HostTarget& target) : target_(target) {}

  /// Notes the kernel of a step, if its `call` has other algorithms and its sizes are variable.
  void add(size_t step, const JitNode& kernel, const KernelCall& call, PlanBuilder& builder);
  /// `plan_cycles` is what all steps would cost with the template's kernels. Several threads may call it.
  std::vector<Choice> choose(const SizeValues& values, int64_t plan_cycles) const;

 private:
  struct Candidate {
    size_t step;
    KernelAlgorithms algorithms;
    std::shared_ptr<Graph> graph;  ///< It holds only this kernel, whose result is its output.
    std::vector<Address> inputs;
    Address output;
  };

  Choice compile(const Candidate& candidate, size_t algorithm, const SizeValues& values) const;
  Address hold(const Tensor& constant, Choice& choice) const;

  HostTarget& target_;
  std::vector<Candidate> candidates_;
  mutable std::mutex mutex_;
  mutable std::set<std::shared_ptr<Storage>> weights_;  ///< They are held so that they are packed only once.
};

}  // namespace relight
