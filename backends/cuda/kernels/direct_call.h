#pragma once

#include "backends/cuda/driver/queue.h"
#include "backends/cuda/kernels/launch.h"
#include "ir/graph/graph.h"

namespace relight::cuda {

/// Launches on tensors that exist already, outside any plan. Describing them takes far less time than making a plan, so
/// they suit sizes that change with each call. They are kernels of ours, and cannot fault.
class DirectCall {
 public:
  explicit DirectCall(Gpu& gpu) : gpu_(gpu), queue_(gpu) {}

  // Each describes all of a tensor, which is on the GPU and may have any alignment.
  Operand input(const Tensor& tensor);
  Operand output(const Tensor& tensor);

  /// Enqueues `launches`, whose operands come from this call or from their own scratch memory.
  void run(const Launches& launches);

 private:
  Operand add(const Tensor& tensor);

  Gpu& gpu_;
  Graph graph_;                                 ///< It has an input to stand for each tensor.
  std::vector<std::byte*> bases_;               ///< This is where each of those inputs starts.
  std::vector<std::shared_ptr<Storage>> held_;  ///< These must outlive the lease.
  Queue::Lease queue_;
};

}  // namespace relight::cuda
