#pragma once

#include "backends/codegen/loop_form.h"
#include "backends/cuda/kernels/launch.h"

/// The launches for a form that starts with a contraction, or that is a scatter.
namespace relight::cuda {

class Libraries;

/// How a library may round.
struct Rounding {
  /// Tensor cores may take Floats.
  bool allows_tf32 = false;
};

/// `relight::matmul` of floating-point tensors, or what `lower_widening` keeps whole, through cuBLASLt. Returns nothing
/// if that has no algorithm for it.
std::optional<Launches> launch_product(const LoopForm& form, const Libraries& libraries, Rounding rounding);

/// `relight::convolution` through cuDNN, or else as a kernel of ours. It has up to three dimensions, and pads both ends
/// of each alike.
Launches launch_convolution(const LoopForm& form, const Libraries& libraries, Rounding rounding);

/// `relight::combine_rows` of Floats, Doubles or Longs, with atomic updates. It cannot replace.
Launches launch_scatter(const LoopForm& form);

}  // namespace relight::cuda
