#pragma once

namespace relight::os {

/// The optional instructions of aarch64 that matter to Relight.
struct ArmFeatures {
  bool dotprod = false;  ///< `sdot` multiplies signed bytes.
  bool i8mm = false;     ///< `usdot` multiplies unsigned bytes by signed ones.
  bool bf16 = false;     ///< `bfdot` multiplies bfloat16.
  int sve_bits = 0;      ///< The width of SVE's vectors, by which PyTorch picks its kernels.
};

/// Those that the system lets this process use on all of its processors. On another architecture there are none.
ArmFeatures arm_features();

}  // namespace relight::os
