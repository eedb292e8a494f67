#pragma once

#include "api/triton/array.h"
#include "api/triton/config.h"
#include "api/triton/failures.h"

/// Reading one request of the server's, and answering it.
namespace relight::triton {

/// Copies of its inputs, with those that the server has added for a sequence.
NamedArrays read_inputs(RequestHandle* request);

/// Sends those of `outputs` that it asks for and keeps the states among them, or else sends `failure`. Returns whether
/// the answer was a success.
bool answer(RequestHandle* request, const Config& config, const NamedArrays& outputs, Failure* failure);

}  // namespace relight::triton
