#pragma once

#include <array>

#include "backends/cuda/kernels/tail.h"
#include "backends/cuda/libraries/libraries.h"

namespace relight::cuda {

/// A number for each of a contraction's input, weight and result.
using Sides = std::array<int64_t, 3>;

/// A dimension along which a contraction is repeated.
struct Batch {
  int64_t size = 1;
  Sides strides{};  ///< They count elements.
};

/// How much of a batch of `size` one call of a library takes.
int64_t share_of_call(int64_t size);

/// The calls of a library that solve `problem` for all of `batches`, or null if it has none. Each call takes its
/// `share_of_call` of the last batch. `operands` are the input, the weight and the result.
std::unique_ptr<Launch> make_library_launch(const Libraries& libraries, const Libraries::Problem& problem,
                                            const std::array<Operand, 3>& operands, const Tail& tail,
                                            std::span<const Batch> batches);

/// Makes the launch that computes a contraction and a tail into a result, or returns null if it cannot.
using Contractor = std::function<std::unique_ptr<Launch>(const Operand& result, const Tail& tail)>;

/// Adds one launch for all of `form` if that is a `tail` which `contract` can do, and else goes through scratch memory
/// as `add_contraction` does. If `contract` cannot do that either, it returns false, and `launches` are of no use.
bool try_add_contraction(Launches& launches, const LoopForm& form, const std::optional<Tail>& tail, const Dims& order,
                         const Contractor& contract);

}  // namespace relight::cuda
