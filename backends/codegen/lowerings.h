#pragma once

#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/nn/convolution.h"
#include "runtime/plan/workspace.h"

/// Answers to `Target::lower` that several targets give.
namespace relight {

/// Keeps converted weights in `workspace`. They are computed at once, also under capture.
WeightCache cache_in(Workspace& workspace);

/// A contraction of half-precision tensors, as one of floats.
Tensor lower_as_floats(const Operator& contraction, Args args);

/// A product of complex matrices as two of real ones, or as a sum if a few rows meet weights, which `workspace` then
/// keeps.
Tensor lower_complex_product(const MatmulCall& product, Workspace& workspace);

/// `relight::transposed_convolution` as ordinary ones. `workspace` keeps the filters that this needs.
IValue lower_transposed(const Operator& op, Args args, Workspace& workspace);

/// Computes a plain convolution as one without padding, of a padded copy of its input.
Tensor lower_padding(const ConvolutionCall& convolution);

}  // namespace relight
