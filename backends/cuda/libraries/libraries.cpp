#include "backends/cuda/libraries/libraries.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cuda/driver/memory.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/functional.h"

namespace relight::cuda {
namespace {

constexpr size_t most_remembered = 1024;

/// The tensors that a call touches.
struct Footprint {
  DType result_type;
  int64_t channels;
  int64_t operand_bytes;  ///< This suffices for the input and for the weight.
  int64_t result_bytes;
};

Footprint footprint_of(const ProductProblem& problem) {
  const auto span = [&](const ProductProblem::Matrices& matrices) {
    return ((problem.batch - 1) * matrices.batch_stride) + (matrices.lines * matrices.line_stride);
  };
  return {problem.result_type, problem.result.line_length,
          std::max(span(problem.input), span(problem.weight)) * size_of(problem.operand_type),
          span(problem.result) * size_of(problem.result_type)};
}

Footprint footprint_of(const ConvolutionProblem& problem) {
  const auto bytes = [&](const ConvolutionProblem::Integers& sizes) {
    return std::reduce(sizes.begin(), sizes.end(), size_of(problem.dtype), std::multiplies());
  };
  return {problem.dtype, problem.result[1], std::max(bytes(problem.input), bytes(problem.weight)),
          bytes(problem.result)};
}

/// cuBLASLt stands by its heuristic, unless there are more tiles of rows than a grid may have.
bool may_be_refused(const ProductProblem& problem) {
  constexpr int64_t smallest_tile = 8;
  return problem.result.lines > longest_library_batch * smallest_tile;
}

bool may_be_refused(const ConvolutionProblem& /*problem*/) { return true; }

/// Makes calls whose operands are zeros.
class Trial {
 public:
  Trial(Gpu& gpu, const Footprint& footprint, Epilogue epilogue)
      : gpu_(gpu),
        result_type_(footprint.result_type),
        epilogue_(epilogue),
        operands_(zeros(std::max(footprint.operand_bytes, footprint.result_bytes))),
        bias_(zeros(footprint.channels * size_of(result_type_))),
        result_(gpu.allocate(footprint.result_bytes)) {}

  /// Returns whether the library takes the call.
  bool runs(const LibraryCall& call) const {
    const std::shared_ptr<Storage> workspace = gpu_.allocate(call.workspace_bytes());
    const Queue::Lease queue(gpu_);
    for (const auto& storage : {operands_, bias_}) gpu_.memory().will_read(*queue, storage);
    for (const auto& storage : {result_, workspace}) gpu_.memory().will_write(*queue, storage);
    const std::scoped_lock lock(gpu_.launch_mutex());
    return call.try_enqueue({.input = operands_->address(),
                             .weight = operands_->address(),
                             .result = result_->address(),
                             .bias = epilogue_.has_bias ? bias_->address() : nullptr,
                             .residual = epilogue_.has_residual ? operands_->address() : nullptr,
                             .workspace = workspace->address()},
                            queue->stream());
  }

  /// Whether the ReLU of a call lets NaN and infinity through.
  bool keeps_special_values(const LibraryCall& call) const {
    return std::isnan(first_result(call, NAN)) && std::isinf(first_result(call, INFINITY));
  }

 private:
  std::shared_ptr<Storage> zeros(int64_t bytes) const {
    std::shared_ptr<Storage> storage = gpu_.allocate(bytes);
    const Queue::Lease queue(gpu_);
    gpu_.memory().will_write(*queue, storage);
    gpu_.driver().fill(storage->address(), 0, bytes, queue->stream());
    return storage;
  }

  /// What a call gives for the first channel, if that has this bias. A refusal gives zero.
  double first_result(const LibraryCall& call, double bias) const {
    const LocalKeys unrecorded({});
    const Tensor element = full(Dims{1}, bias, result_type_);
    gpu_.copy_bytes(bias_, 0, element.storage(), 0, size_of(result_type_));
    if (!runs(call)) return 0;
    gpu_.copy_bytes(element.storage(), 0, result_, 0, size_of(result_type_));
    return item(element).to_double();
  }

  Gpu& gpu_;
  DType result_type_;
  Epilogue epilogue_;
  std::shared_ptr<Storage> operands_, bias_, result_;
};

template <class Problem>
std::unique_ptr<LibraryCall> working_call(Gpu& gpu, const Problem& problem) {
  const Gpu::Scope scope(gpu);
  if (!may_be_refused(problem) && !problem.epilogue.has_relu)
    return choose_call(gpu, problem, [](const LibraryCall& /*call*/) { return true; });
  const Trial trial(gpu, footprint_of(problem), problem.epilogue);
  std::unique_ptr<LibraryCall> call =
      choose_call(gpu, problem, [&](const LibraryCall& proposed) { return trial.runs(proposed); });
  // A slower algorithm that keeps them would cost more than a ReLU of ours does.
  return call && (!problem.epilogue.has_relu || trial.keeps_special_values(*call)) ? std::move(call) : nullptr;
}

}  // namespace

std::shared_ptr<const LibraryCall> Libraries::find(const Problem& problem) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = calls_.find(problem); known != calls_.end()) return known->second;
  if (calls_.size() == most_remembered) calls_.clear();
  std::shared_ptr<const LibraryCall> call =
      std::visit([&](const auto& specific) { return working_call(*gpu_, specific); }, problem);
  return calls_[problem] = std::move(call);
}

}  // namespace relight::cuda
