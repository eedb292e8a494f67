#pragma once

#include "runtime/dispatch/operator.h"
#include "runtime/ops/weight_cache.h"

/// Lowers the contractions of runtime/ops/quantized/widening_products.h to the products that cuBLASLt takes.
namespace relight::cuda {

/// Answers `Target::lower` for such a contraction, none of whose operands is empty. It keeps whole only products of
/// BFloat16 by BFloat16, and of Char by Char whose depth and columns fill whole words.
///
/// A convolution becomes a product with a copy of its windows, since cuDNN has no ready-made engines that store the
/// wide sums.
std::optional<IValue> lower_widening(const Operator& op, Args args, const WeightCache& cache);

}  // namespace relight::cuda
