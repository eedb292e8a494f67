#pragma once

#include <span>
#include <vector>

#include "api/triton/array.h"
#include "api/triton/config.h"

/// Making one call of the requests that the server has put in a batch, and giving each its part of the results.
namespace relight::triton {

/// The size of a request's batch dimension, or 1 if the model has none.
int64_t rows_of(const Config& config, const NamedArrays& request);

/// The inputs of all `requests` together, and the configuration's `batch_inputs`.
NamedArrays gather_inputs(const Config& config, std::span<const NamedArrays> requests);

/// A part of `whole` for each request. Throws if it does not fit them or the configuration.
std::vector<Array> scatter_output(const Config& config, const Config::Output& output, const Array& whole,
                                  std::span<const NamedArrays> requests);

}  // namespace relight::triton
