#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/values/tensor.h"

namespace relight {

/// A lowered region for one set of shapes: a flat list of kernel calls and dispatcher calls over one arena.
/// Any number of threads may run it at once.
class Plan {
 public:
  using Inputs = std::span<const Tensor* const>;
  using Results = boost::container::small_vector<std::shared_ptr<Storage>, 4>;

  /// The last outputs of its graph are the new contents of the inputs numbered in `written`.
  explicit Plan(std::vector<size_t> written) : written_(std::move(written)) {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  /// Appends the storage of each other output to `results`. The inputs have the graph's types and strides.
  ///
  /// Returns false, having written no input, if a step failed or a written input overlaps another one.
  virtual bool run(Inputs inputs, Results& results) const = 0;

  std::span<const size_t> written() const { return written_; }
  /// Estimates the memory that only this plan holds.
  virtual int64_t bytes() const = 0;
  virtual int64_t step_count() const = 0;
  /// Estimates what its kernels take on one thread.
  virtual int64_t cycles() const = 0;

 protected:
  bool has_overlap(Inputs inputs) const {
    for (const size_t written : written_) {
      for (size_t other = 0; other < inputs.size(); ++other) {
        if (other != written && spans_overlap(*inputs[written], *inputs[other])) return true;
      }
    }
    return false;
  }

 private:
  std::vector<size_t> written_;
};

/// A plan, or else why its region had better be interpreted.
struct PlanOrReason {
  std::shared_ptr<const Plan> plan;
  const char* reason = nullptr;
};

}  // namespace relight
