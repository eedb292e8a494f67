#include "api/triton/instance.h"

#include <chrono>

#include "api/triton/batching.h"
#include "api/triton/request.h"

namespace relight::triton {
namespace {

uint64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace

/// What the server's statistics ask of one execution.
struct Instance::Statistics {
  uint64_t start = now();
  uint64_t compute_start = 0;
  uint64_t compute_end = 0;
  int64_t rows = 0;
};

Instance::Instance(InstanceHandle* handle, const Config& config, const std::shared_ptr<const Model>& model)
    : handle_(handle), config_(config), session_(model) {}

std::vector<NamedArrays> Instance::compute(std::span<RequestHandle* const> requests, Statistics& statistics) {
  std::vector<NamedArrays> inputs;
  for (RequestHandle* request : requests)
    statistics.rows += rows_of(config_, inputs.emplace_back(read_inputs(request)));
  const Inputs arguments = naming_.arguments(gather_inputs(config_, inputs));
  statistics.compute_start = now();
  const IValue result = session_.call(method_, arguments);
  statistics.compute_end = now();

  std::vector<NamedArrays> outputs(requests.size());
  for (const Config::Output& output : config_.outputs) {
    try {
      std::vector<Array> parts =
          scatter_output(config_, output, Array::of(naming_.output(result, output.name)), inputs);
      for (size_t i = 0; i < parts.size(); ++i) outputs[i][output.name] = std::move(parts[i]);
    } catch (Error& error) {
      error.add_subject(fmt::format("the output '{}'", output.name));
      throw;
    }
  }
  return outputs;
}

void Instance::execute(std::span<RequestHandle* const> requests) {
  Statistics statistics;
  std::vector<NamedArrays> outputs(requests.size());
  const OwnedFailure failure = attempt([&] { outputs = compute(requests, statistics); });
  if (failure && requests.size() > 1 && !session_.model()->has_state()) {
    for (size_t i = 0; i < requests.size(); ++i) execute(requests.subspan(i, 1));
    return;
  }
  const auto& [start, compute_start, compute_end, rows] = statistics;
  for (size_t i = 0; i < requests.size(); ++i) {
    const bool succeeded = answer(requests[i], config_, outputs[i], failure.get());
    log_if_failed(TRITONBACKEND_ModelInstanceReportStatistics(handle_, requests[i], succeeded, start, compute_start,
                                                              compute_end, now()));
    log_if_failed(TRITONBACKEND_RequestRelease(requests[i], release_all));
  }
  if (!failure)
    log_if_failed(
        TRITONBACKEND_ModelInstanceReportBatchStatistics(handle_, rows, start, compute_start, compute_end, now()));
}

}  // namespace relight::triton
