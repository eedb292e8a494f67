#include "backends/cuda/kernels/library_launch.h"

#include <algorithm>

#include "backends/cuda/kernels/loop_kernel.h"

namespace relight::cuda {
namespace {

/// Where the operands of each call start, in elements. All calls have the same sizes, so where a batch cannot be
/// divided evenly, the last one computes a few results again.
std::vector<Sides> starts_of(std::span<const Batch> batches) {
  std::vector<Sides> starts(1);
  for (const Batch& batch : batches) {
    const int64_t share = &batch == &batches.back() ? share_of_call(batch.size) : 1;
    for (const Sides& outer : std::exchange(starts, {})) {
      for (int64_t first = 0; first < batch.size; first += share) {
        Sides& start = starts.emplace_back(outer);
        for (size_t side = 0; side < start.size(); ++side)
          start[side] += std::min(first, batch.size - share) * batch.strides[side];
      }
    }
  }
  return starts;
}

class LibraryLaunch final : public Launch {
 public:
  LibraryLaunch(std::shared_ptr<const LibraryCall> call, const std::array<Operand, 3>& operands, const Tail& tail,
                std::span<const Batch> batches)
      : call_(std::move(call)), starts_(starts_of(batches)) {
    for (const Operand& operand : operands) {
      const int side = add_operand(operand);
      for (Sides& start : starts_) start[side] *= size_of(operand.dtype);
    }
    if (tail.bias) bias_ = add_operand(*tail.bias);
    if (tail.residual) residual_ = add_operand(*tail.residual);
  }

  BoundLaunch bind(Gpu& /*gpu*/, Handle /*function*/) const override {
    const auto enqueue = [call = call_, starts = starts_, bias = bias_, residual = residual_](
                             std::span<std::byte* const> addresses, std::byte* workspace, Handle stream) {
      for (const auto& [input, weight, result] : starts) {
        const bool is_taken = call->try_enqueue({.input = addresses[0] + input,
                                                 .weight = addresses[1] + weight,
                                                 .result = addresses[2] + result,
                                                 .bias = bias ? addresses[*bias] : nullptr,
                                                 .residual = residual ? addresses[*residual] + result : nullptr,
                                                 .workspace = workspace},
                                                stream);
        check(is_taken, "cuBLASLt or cuDNN has refused a call that it had proposed itself");
      }
    };
    return {enqueue, call_->workspace_bytes()};
  }

 private:
  std::shared_ptr<const LibraryCall> call_;
  std::vector<Sides> starts_;  ///< They count bytes.
  std::optional<int> bias_;
  std::optional<int> residual_;
};

}  // namespace

int64_t share_of_call(int64_t size) { return ceil_div(size, ceil_div(size, longest_library_batch)); }

std::unique_ptr<Launch> make_library_launch(const Libraries& libraries, const Libraries::Problem& problem,
                                            const std::array<Operand, 3>& operands, const Tail& tail,
                                            std::span<const Batch> batches) {
  std::shared_ptr<const LibraryCall> call = libraries.has_gpu() ? libraries.find(problem) : nullptr;
  if (libraries.has_gpu() && !call) return nullptr;
  return std::make_unique<LibraryLaunch>(std::move(call), operands, tail, batches);
}

bool try_add_contraction(Launches& launches, const LoopForm& form, const std::optional<Tail>& tail, const Dims& order,
                         const Contractor& contract) {
  if (std::unique_ptr<Launch> whole = tail ? contract(operand_of(form, 0), *tail) : nullptr) {
    launches.all.push_back(std::move(whole));
    return true;
  }
  add_contraction(launches, form, false, order, [&](const Operand& result) { return contract(result, {}); });
  return std::ranges::find(launches.all, std::unique_ptr<Launch>()) == launches.all.end();
}

}  // namespace relight::cuda
