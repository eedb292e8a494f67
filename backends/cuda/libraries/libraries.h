#pragma once

#include <map>
#include <mutex>
#include <variant>

#include "backends/cuda/libraries/cublas_product.h"
#include "backends/cuda/libraries/cudnn_convolution.h"

namespace relight::cuda {

/// The longest batch that a library gets. Many of their kernels make it a dimension of the grid that can be no longer.
inline constexpr int64_t longest_library_batch = 65535;

/// Finds the calls of cuBLASLt and cuDNN for one model, and remembers them for its other layers and plans. Several
/// threads may use it.
///
/// cuDNN may refuse a call only when it is made, and neither library promises that its ReLU keeps NaN. So a call that
/// is in doubt is tried once, on zeros, before any plan relies on it.
class Libraries {
 public:
  using Problem = std::variant<ProductProblem, ConvolutionProblem>;

  /// Without a `gpu`, launches are only being listed.
  explicit Libraries(Gpu* gpu) : gpu_(gpu) {}

  bool has_gpu() const { return gpu_ != nullptr; }

  /// Returns null if the library has no call that computes just what `problem` says. One with a ReLU needs a bias.
  std::shared_ptr<const LibraryCall> find(const Problem& problem) const;

 private:
  Gpu* gpu_;
  mutable std::mutex mutex_;
  mutable std::map<Problem, std::shared_ptr<const LibraryCall>> calls_;
};

}  // namespace relight::cuda
