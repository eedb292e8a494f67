#pragma once

#include <variant>

#include "tensor.h"

namespace at {
inline namespace on_relight {
namespace indexing {

/// Adds a dimension of size 1. In a `Slice`, it leaves a bound open.
inline constexpr std::nullopt_t None = std::nullopt;

struct EllipsisIndexType {};
/// Stands for all dimensions that the other indices leave. So does the text `"..."`.
inline constexpr EllipsisIndexType Ellipsis;

/// Python's `start:stop:step`.
class Slice {
 public:
  Slice(std::optional<int64_t> start = None, std::optional<int64_t> stop = None, std::optional<int64_t> step = None);

  int64_t start() const { return start_; }
  int64_t stop() const { return stop_; }
  int64_t step() const { return step_; }

 private:
  int64_t start_;
  int64_t stop_;
  int64_t step_;
};

/// One of the parts between the brackets of Python's `x[...]`.
class TensorIndex {
 public:
  using Choice = std::variant<std::nullopt_t, EllipsisIndexType, bool, int64_t, Slice, Tensor>;

  TensorIndex(std::nullopt_t none) : choice_(none) {}
  TensorIndex(EllipsisIndexType ellipsis) : choice_(ellipsis) {}
  TensorIndex(const char* ellipsis);
  template <class T, std::enable_if_t<std::is_same_v<T, bool>, int> = 0>
  TensorIndex(T flag) : choice_(flag) {}
  template <class T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int> = 0>
  TensorIndex(T position) : choice_(static_cast<int64_t>(position)) {}
  TensorIndex(int position) : choice_(int64_t{position}) {}
  TensorIndex(Slice slice) : choice_(slice) {}
  TensorIndex(Tensor tensor) : choice_(std::move(tensor)) {}

  const Choice& choice() const { return choice_; }

 private:
  Choice choice_;
};

}  // namespace indexing
}  // namespace on_relight
}  // namespace at
