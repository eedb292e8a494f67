#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/values/tensor.h"

namespace relight {

class Footprint;

/// A lowered region for one set of shapes: a flat list of kernel calls and dispatcher calls over one arena.
/// Any number of threads may run it at once.
class Plan {
 public:
  using Inputs = std::span<const Tensor* const>;
  using Results = boost::container::small_vector<std::shared_ptr<Storage>, 4>;

  /// The last outputs of its graph are the new contents of the inputs numbered in `written`. Any further ones
  /// there are updated in place.
  explicit Plan(std::vector<size_t> written) : written_(std::move(written)) {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  /// Appends the storage of each other output to `results`. The inputs have the graph's types and strides.
  ///
  /// Returns false, with all inputs as they were, if a step failed or a written input overlaps another one.
  virtual bool run(Inputs inputs, Results& results) const = 0;

  std::span<const size_t> written() const { return written_; }
  /// Estimates the memory that only this plan holds.
  virtual int64_t bytes() const = 0;
  virtual void add_to(Footprint& /*footprint*/) const {}

 protected:
  bool has_overlap(Inputs inputs) const;

 private:
  std::vector<size_t> written_;
};

/// A lowered region for all sizes that pass its guards. Any number of threads may use it.
class PlanTemplate {
 public:
  /// The template of a region that has no variable sizes.
  static std::shared_ptr<const PlanTemplate> of(std::shared_ptr<const Plan> plan);

  virtual ~PlanTemplate() = default;

  /// The plan for `values`, which have passed the guards. It neither captures nor lowers.
  /// Throws `NeedsData` if those sizes must be left to the interpreter.
  virtual std::shared_ptr<const Plan> instance(SizeValues values) const = 0;
  /// Estimates the memory that its instances share.
  virtual int64_t bytes() const = 0;
};

/// A template, or else why its region had better be interpreted.
struct TemplateOrReason {
  std::shared_ptr<const PlanTemplate> plans;
  const char* reason = nullptr;
};

}  // namespace relight
