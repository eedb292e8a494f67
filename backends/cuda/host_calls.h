#pragma once

#include <map>
#include <string>

#include "runtime/dispatch/operator.h"

/// Counts the calls on a GPU's tensors that ran on the CPU, for lack of a kernel. Each thread has its own counts.
namespace relight::cuda {

void note_host_call(const Operator& op);

/// The counts since this was last called, by the operators' names.
std::map<std::string, int64_t> take_host_calls();

}  // namespace relight::cuda
