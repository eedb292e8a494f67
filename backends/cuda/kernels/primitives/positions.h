#pragma once

#include "backends/cuda/kernels/launch.h"

/// Kernels in which each thread finds one position, as a Long.
namespace relight::cuda {

/// `relight::iota`.
std::unique_ptr<Launch> make_iota_kernel(const Operand& result);

/// `result[i, 0] = order[i, ranks[i, 0]]`. A rank that is out of range is a fault.
std::unique_ptr<Launch> make_pick_kernel(const Operand& order, const Operand& ranks, const Operand& result);

/// `relight::search`, for matrices with equally many rows.
std::unique_ptr<Launch> make_search_kernel(const Operand& sorted, const Operand& values, bool is_right,
                                           const Operand& result);

}  // namespace relight::cuda
