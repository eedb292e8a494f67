#pragma once

#include "backends/codegen/loop_form.h"
#include "backends/cuda/kernels/launch.h"

/// The launches for a form that starts with a contraction, or that is a scatter.
namespace relight::cuda {

/// How a library may round.
struct Rounding {
  /// Tensor cores may take Floats. It also lets cuBLASLt apply a ReLU, which may turn NaN into zero.
  bool allows_tf32 = false;
};

/// `relight::matmul` of floating-point tensors, through cuBLASLt.
Launches launch_product(LoopForm form, Rounding rounding);

/// `relight::convolution` through cuDNN. It has up to three dimensions, and pads both ends of each alike.
Launches launch_convolution(LoopForm form, Rounding rounding);

/// `relight::combine_rows` of Floats, Doubles or Longs, with atomic updates. It cannot replace.
Launches launch_scatter(const LoopForm& form);

}  // namespace relight::cuda
