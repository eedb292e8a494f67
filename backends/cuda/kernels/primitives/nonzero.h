#pragma once

#include "backends/cuda/kernels/launch.h"

/// The two halves of `aten::nonzero`, between which the host reads a count. `elements` is a vector that is not empty.
namespace relight::cuda {

/// So many parts of a vector of this length are counted apart.
int64_t nonzero_parts(int64_t length);

/// Fills `counts`, of the sizes `[1, parts]`, with how many elements are not zero up to the end of each part.
void add_nonzero_counts(Launches& launches, const Operand& elements, const Operand& counts);

/// Fills each row of `coordinates` with where one such element lies, in a tensor of these `sizes`.
std::unique_ptr<Launch> make_nonzero_kernel(const Operand& elements, const Dims& sizes, const Operand& counts,
                                            const Operand& coordinates);

}  // namespace relight::cuda
