#pragma once

#include <gmock/gmock.h>
#include <torch/script.h>
#include <torch/torch.h>

#include "tests/api/libtorch/archives.h"

/// The tests of this folder use libtorch's API alone, and but for those of the suites `Relight...` they pass on
/// libtorch too.
namespace libtorch_test {

using Numbers = std::vector<double>;

/// The elements of `tensor`, in row-major order.
inline Numbers numbers_of(const torch::Tensor& tensor) {
  const torch::Tensor flat = tensor.detach().to(torch::kDouble).contiguous();
  return {flat.data_ptr<double>(), flat.data_ptr<double>() + flat.numel()};
}

/// Matches a tensor with these sizes and nearly these elements.
MATCHER_P2(is_tensor, sizes, numbers, "") {
  *result_listener << arg;
  return arg.sizes() == sizes &&
         testing::Value(numbers_of(arg), testing::Pointwise(testing::DoubleNear(1e-4), numbers));
}
inline auto holds(const std::vector<int64_t>& sizes, const Numbers& numbers) { return is_tensor(sizes, numbers); }

/// Matches a function that throws a `c10::Error` with this text in its message.
inline auto fails_with(const std::string& text) { return testing::ThrowsMessage<c10::Error>(testing::HasSubstr(text)); }

inline torch::jit::Module module_of(const std::string& methods) {
  std::istringstream archive(archive_of(methods));
  return torch::jit::load(archive);
}

inline torch::jit::Module net() {
  std::istringstream archive(net_archive());
  return torch::jit::load(archive);
}

}  // namespace libtorch_test
