#pragma once

#include <span>

#include "api/triton/naming.h"

namespace relight::triton {

/// One member of a model's instance groups. It has a state of its own, over the weights and the code that all share.
class Instance {
 public:
  /// `config` must outlive it.
  Instance(InstanceHandle* handle, const Config& config, const std::shared_ptr<const Model>& model);

  /// Answers and releases all `requests`. One that is at fault fails alone, unless the model has a state: the server
  /// then relies on each request's row in the batch, and a second try would move the state twice.
  void execute(std::span<RequestHandle* const> requests);

 private:
  struct Statistics;

  /// The outputs for each of `requests`.
  std::vector<NamedArrays> compute(std::span<RequestHandle* const> requests, Statistics& statistics);

  InstanceHandle* handle_;
  const Config& config_;
  Session session_;
  MemberPath method_ = session_.call_method();
  Naming naming_{config_, session_.method(method_).schema()};
};

}  // namespace relight::triton
